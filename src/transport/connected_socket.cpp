#include <rdmasio/connected_socket.hpp>

#include "cm/request_core.hpp"
#include "core/blocking_operation.hpp"
#include "transport/socket_core.hpp"
#include "transport/socket_options.hpp"

namespace rdmasio {

using boost::asio::const_buffer;
using detail::socket_core;

socket_core& connected_socket::core() const {
  if (!core_) {
    open_core();
  }
  return static_cast<socket_core&>(*core_);
}

void connected_socket::open_core() const {
  const std::shared_ptr<detail::io_engine> engine = detail::io_engine::of(io_.executor);
  const auto held = engine->lock();
  core_.reset(make_core(*engine));
}

socket_core& connected_socket::unspent_core() {
  if (core_ && core().locked([this] { return core().is_spent(); })) {
    close();
  }
  return core();
}

socket_core* connected_socket::make_core_for(detail::io_engine& engine,
                                             std::unique_ptr<detail::managed_id>& request,
                                             detail::queue_creation when,
                                             const detail::option_list& inherited) const {
  std::unique_ptr<socket_core> made(make_core(engine));
  try {
    for (const detail::socket_option& option : inherited) {
      detail::set_option(*made, option);
    }
    made->adopt(request, when);
  } catch (...) {
    made->close();
    throw;
  }
  return made.release();
}

void connected_socket::adopt(connection_request& request, detail::queue_creation when,
                             const detail::option_list& inherited) {
  using detail::request_core;
  core_ = request_core::take_accepted(request, io_.executor, [this](detail::core& accepted) {
    const std::unique_ptr<socket_core> own_kind(make_core(accepted.engine()));
    if (&own_kind->codec() != &static_cast<socket_core&>(accepted).codec()) {
      detail::fail(error::protocol_error, "accept", {}, "the client is a stream");
    }
  });
  if (!core_) {
    core_ = request_core::consume(
        request, io_.executor,
        [&](detail::io_engine& engine, std::unique_ptr<detail::managed_id>& child) {
          return make_core_for(engine, child, when, inherited);
        });
  }
}

connected_socket::admission connected_socket::admit(connection_request request,
                                                    detail::queue_creation when,
                                                    const detail::option_list& inherited) {
  admission result;
  result.failure = detail::attempt([&] {
    close();
    // Another context might not be running yet, and the acceptor must not wait for it.
    const bool is_here =
        &detail::request_core::of(request).engine() == detail::io_engine::of(io_.executor).get();
    adopt(request, is_here ? when : detail::queue_creation::at_once, inherited);
    core().locked([&] {
      result.lacks_queues = core().lacks_queues();
      if (!result.lacks_queues) {
        core().accept_in_background(nullptr);
      }
    });
  });
  if (result.failure.code) {
    result.is_misplaced = request && detail::request_core::of(request).holds_socket();
    abort();
  }
  return result;
}

void connected_socket::finish_admitting(socket_core& self, detail::operation& op) {
  self.start(op, [&] { self.accept_in_background(&op); });
}

void connected_socket::start_connect(detail::operation& op, const endpoint& server,
                                     const_buffer data) {
  socket_core& self = unspent_core();
  self.start(op, [&] { self.connect(op, server, data); });
}

void connected_socket::start_accept(detail::operation& op, const_buffer data) {
  socket_core& self = core();
  self.start(op, [&] { self.accept(op, data); });
}

void connected_socket::start_close(detail::operation& op) {
  socket_core& self = core();
  self.start(op, [&] { self.close_in_order(op); });
}

void connected_socket::start_wait_disconnect(detail::operation& op) {
  socket_core& self = core();
  self.start(op, [&] { self.wait_disconnect(op); });
}

void connected_socket::close() noexcept {
  linger();
  core_.reset();
}

/// As in Asio, a destructor does not linger.
void connected_socket::linger() noexcept {
  if (!core_ || core_->engine().is_abandoned()) {
    return;
  }
  auto& self = static_cast<socket_core&>(*core_);
  const auto limit = self.locked([&] { return self.settings().linger; });
  if (limit && limit->count() == 0) {
    self.locked([&] { self.close(); });
  } else if (limit) {
    detail::blocking_wait<> closing;
    closing.run(
        self.engine(), self, [&] { self.close_in_order(closing); }, *limit,
        [&] { self.abort_waits(); });
  }
}

error_code connected_socket::close(error_code& ec) noexcept {
  close();
  return ec = {};
}

void connected_socket::abort() {
  if (core_) {
    core().locked([this] { core().close(); });
    close();
  }
}

void connected_socket::cancel() {
  if (core_) {
    core().locked([this] { core().cancel_all(); });
  }
}

error_code connected_socket::cancel(error_code& ec) {
  return detail::returning_error_code(ec, [this] { cancel(); });
}

bool connected_socket::is_open() const {
  return core_ && core().locked([this] { return core().is_open(); });
}

bool connected_socket::is_connected() const {
  return core_ && core().locked([this] { return core().is_connected(); });
}

endpoint connected_socket::local_endpoint() const {
  socket_core& self = core();
  return self.locked([&] {
    const std::optional<address_family> family = self.settings().opened_as;
    if (self.has_peer() || !family) {
      return self.peer_info().addresses.local;
    }
    using boost::asio::ip::tcp;
    return self.options().local.value_or(
        endpoint(family == address_family::ipv6 ? tcp::v6() : tcp::v4(), 0));
  });
}

endpoint connected_socket::local_endpoint(error_code& ec) const {
  return detail::with_error_code(ec, [this] { return local_endpoint(); });
}

endpoint connected_socket::remote_endpoint() const {
  return core().locked([this] { return core().peer_info().addresses.remote; });
}

endpoint connected_socket::remote_endpoint(error_code& ec) const {
  return detail::with_error_code(ec, [this] { return remote_endpoint(); });
}

const rejection& connected_socket::rejection() const { return core().last_rejection(); }

diagnostics connected_socket::diagnostics() const {
  return core().locked([this] { return core().explanation(); });
}

counters connected_socket::counters() const {
  return core().locked([this] { return core().queues().traffic(); });
}

rdma_cm_id* connected_socket::native_handle() const {
  return core().locked([this] { return core().id().native().get(); });
}

}  // namespace rdmasio
