#include <rdmasio/acceptor.hpp>

#include "core/failure.hpp"

namespace rdmasio {
namespace {

/// The kernel picks a port without asking TCP, whose ports iWARP shares.
constexpr int tries_for_any_port = 16;

}  // namespace

void acceptor::listen(const endpoint& local, const acceptor_options& options) {
  if (is_open()) {
    detail::fail(boost::asio::error::already_open, "listen on " + local.to_string());
  }
  for (int tries_left = local.port() == 0 ? tries_for_any_port : 1;;) {
    id_ = cm_id(id_.get_executor(), options.space);
    try {
      id_.bind(local);
      id_.listen(options.max_pending);
      return;
    } catch (const diagnosed_error& failure) {
      id_.close();
      if (failure.code() != boost::asio::error::address_in_use || --tries_left == 0) {
        throw;
      }
    }
  }
}

void acceptor::listen(const endpoint& local, const acceptor_options& options, error_code& ec) {
  detail::with_error_code(ec, [&] { listen(local, options); });
}

}  // namespace rdmasio
