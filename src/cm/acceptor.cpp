#include <rdmasio/acceptor.hpp>

#include "cm/cm_id_core.hpp"
#include "core/log.hpp"

namespace rdmasio {
namespace {

/// iWARP shares its ports with TCP, but the kernel picks a free port without checking TCP's, so the
/// listen can fail.
constexpr int tries_for_any_port = 16;

}  // namespace

void acceptor::listen(const endpoint& local, const acceptor_options& options) {
  if (is_open()) {
    detail::fail(boost::asio::error::already_open, "listen on " + local.to_string());
  }
  for (int tries_left = local.port() == 0 ? tries_for_any_port : 1;;) {
    try {
      bind(local, options.space);
      listen_as_bound(options.max_pending);
      return;
    } catch (const diagnosed_error& failure) {
      if (failure.code() != boost::asio::error::address_in_use || --tries_left == 0) {
        throw;
      }
    }
  }
}

void acceptor::bind(const endpoint& local, port_space space) {
  id_ = cm_id(id_.get_executor(), space);
  try {
    if (is_v6_only_ && local.family() == address_family::ipv6) {
      id_.set_option(option::family_only{*is_v6_only_});
    }
    id_.bind(local);
  } catch (const diagnosed_error&) {
    id_.close();
    throw;
  }
}

void acceptor::listen_as_bound(std::size_t max_pending) {
  detail::cm_id_core& self = id_.core();
  try {
    self.locked([&] {
      self.listen(id_.io_, max_pending, codec_);
      self.id().follow_address();
    });
  } catch (const diagnosed_error&) {
    id_.close();
    throw;
  }
}

void acceptor::listen(const endpoint& local, const acceptor_options& options, error_code& ec) {
  detail::with_error_code(ec, [&] { listen(local, options); });
}

void acceptor::note_refusal(const rdmasio::diagnostics& cause, bool is_counted) {
  detail::cm_id_core& self = id_.core();
  self.locked([&] {
    self.record(cause);
    if (!is_counted) {
      self.engine().count_failed_handshake(cause.code);
    }
    log(self.engine(), detail::events::accept_failed, cause);
  });
}

}  // namespace rdmasio
