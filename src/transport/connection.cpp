#include <rdmasio/connection.hpp>
#include <utility>

#include "cm/request_core.hpp"
#include "transport/connection_core.hpp"

namespace rdmasio {

using boost::asio::const_buffer;
using detail::connection_core;
using detail::internals;

connection::connection(const executor_argument& executor, const connection_options& options,
                       const protection_domain& domain)
    : io_object(executor.get()) {
  detail::make_core<connection_core>(core_, io_.executor, options, internals::state_of(domain));
}

connection::connection(connection_request&& request, const connection_options& options,
                       const protection_domain& domain)
    : connection(detail::request_core::executor_of(request), std::move(request), options, domain) {}

connection::connection(const executor_argument& executor, connection_request&& request,
                       const connection_options& options, const protection_domain& domain)
    : io_object(executor.get()) {
  core_ = detail::request_core::consume(
      request, io_.executor,
      [&](detail::io_engine& engine, std::unique_ptr<detail::managed_id>& child) {
        auto made = std::make_unique<connection_core>(engine, options, internals::state_of(domain));
        made->adopt(child);
        return made.release();
      });
}

connection_core& connection::core() const { return detail::core_of<connection_core>(core_, io_); }

void connection::start_resolve(detail::operation& op, const endpoint& server) {
  connection_core& self = core();
  self.start(op, [&] { self.resolve(op, server); });
}

void connection::start_connect(detail::operation& op, const endpoint& server,
                               const_buffer private_data) {
  connection_core& self = core();
  self.start(op, [&] { self.connect(op, server, private_data); });
}

void connection::start_accept(detail::operation& op, const_buffer private_data) {
  connection_core& self = core();
  self.start(op, [&] { self.accept(op, private_data); });
}

[[gnu::flatten]] void connection::post_receive(memory_slice slice) {
  connection_core& self = core();
  self.locked([&] { self.post_receive(std::move(slice)); });
}

void connection::post_receive(std::span<const memory_slice> scattered) {
  connection_core& self = core();
  self.locked([&] { self.post_receive(scattered); });
}

[[gnu::flatten]] std::optional<received> connection::try_receive() {
  connection_core& self = core();
  const std::scoped_lock held(self.engine().mutex());
  return self.take_message();
}

[[gnu::flatten]] void connection::start_receive(detail::operation_for<received>& op) {
  connection_core& self = core();
  self.start(op, [&] { self.receive(op); });
}

void connection::start_transfer(transfer_operation& op, const detail::transfer& what,
                                std::span<const memory_slice> slices) {
  connection_core& self = core();
  self.start(op, [&] { self.transfer(&op, what, slices); });
}

[[gnu::flatten]] void connection::start_transfer(transfer_operation& op,
                                                 const detail::transfer& what,
                                                 const_buffer unregistered) {
  connection_core& self = core();
  self.start(op, [&] { self.transfer(&op, what, unregistered); });
}

void connection::post_transfer(const detail::transfer& what, std::span<const memory_slice> slices) {
  connection_core& self = core();
  self.locked([&] { self.transfer(nullptr, what, slices); });
}

[[gnu::flatten]] void connection::post_transfer(const detail::transfer& what,
                                                const_buffer unregistered) {
  connection_core& self = core();
  self.locked([&] { self.transfer(nullptr, what, unregistered); });
}

void connection::start_atomic(detail::operation_for<std::uint64_t>& op,
                              const detail::atomic_transfer& what) {
  connection_core& self = core();
  self.start(op, [&] { self.atomic(op, what); });
}

memory_window connection::grant(const memory_slice& range, remote_access access) {
  return core().locked([&] { return core().grant(range, access); });
}

void connection::start_flush(detail::operation& op) {
  connection_core& self = core();
  self.start(op, [&] { self.flush(op); });
}

void connection::start_disconnect(detail::operation& op) {
  connection_core& self = core();
  self.start(op, [&] { self.disconnect(op); });
}

void connection::start_wait_disconnect(detail::operation& op) {
  connection_core& self = core();
  self.start(op, [&] { self.wait_disconnect(op); });
}

void connection::cancel() {
  core().locked([this] { core().cancel_all(); });
}

void connection::close() {
  core().locked([this] { core().close(); });
}

bool connection::is_connected() const {
  return core().locked([this] { return core().is_connected(); });
}

protection_domain connection::domain() const {
  return core().locked([this] { return internals::make<protection_domain>(core().domain()); });
}

capabilities connection::capabilities() const {
  return core().locked([this] { return core().limits(); });
}

private_data_limits connection::max_private_data() const {
  return core().locked([this] { return core().id().info().limits(); });
}

address_info connection::addresses() const {
  return core().locked([this] { return core().id().info().known_addresses(); });
}

route_info connection::route() const {
  return core().locked([this] { return core().id().info().known_route(); });
}

endpoint connection::local_endpoint() const {
  return core().locked([this] { return core().id().info().addresses.local; });
}

endpoint connection::remote_endpoint() const {
  return core().locked([this] { return core().id().info().addresses.remote; });
}

const_buffer connection::private_data() const {
  return core().locked([this] { return boost::asio::buffer(core().id().info().peer_data); });
}

const rejection& connection::rejection() const { return core().id().info().rejection; }

diagnostics connection::diagnostics() const {
  return core().locked([this] { return core().explanation(); });
}

counters connection::counters() const {
  return core().locked([this] { return std::as_const(core()).queues().traffic(); });
}

rdma_cm_id* connection::native_handle() const {
  return core().locked([this] { return core().id().native().get(); });
}

ibv_qp* connection::native_queue_pair() const {
  return core().locked([this] { return std::as_const(core()).queues().native().get(); });
}

}  // namespace rdmasio
