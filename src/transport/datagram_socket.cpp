#include <rdmasio/datagram_socket.hpp>

#include "cm/request_core.hpp"
#include "transport/datagram_core.hpp"
#include "verbs/internals.hpp"

namespace rdmasio {

using boost::asio::const_buffer;
using detail::datagram_core;

datagram_socket::datagram_socket(const executor_argument& executor, const datagram_options& options)
    : io_object(executor.get()) {
  detail::make_core<datagram_core>(core_, io_.executor, options);
}

datagram_socket::datagram_socket(const executor_argument& executor, const endpoint& local,
                                 const datagram_options& options)
    : datagram_socket(executor, options) {
  bind(local);
}

datagram_core& datagram_socket::core() const { return detail::core_of<datagram_core>(core_, io_); }

void datagram_socket::bind(const endpoint& local) {
  core().locked([&] { core().bind(local); });
}

void datagram_socket::bind(const endpoint& local, error_code& ec) {
  detail::with_error_code(ec, [&] { bind(local); });
}

void datagram_socket::accept(connection_request&& request, const_buffer private_data) {
  constexpr std::string_view step = "answer a lookup";
  detail::request_core& asker = detail::request_core::of(request);
  const detail::connection_info& info = asker.id().info();
  const std::uint32_t number = core().locked([&] {
    if (info.space != port_space::datagram) {
      detail::fail(error::wrong_state, step, {}, "the request is for a connection");
    }
    core().ensure_on(info.addresses.local, *info.device, step);
    return core().queue().native()->qp_num;
  });
  asker.locked([&] { asker.id().answer_lookup(number, private_data); });
  const connection_request used_up = std::move(request);
}

void datagram_socket::start_lookup(detail::operation_for<lookup_result>& op, const endpoint& remote,
                                   const_buffer private_data) {
  core().start(op, [&] { core().look_up(op, remote, private_data); });
}

void datagram_socket::start_send(detail::operation_for<std::size_t>& op,
                                 std::span<const const_buffer> buffers, const datagram_peer& peer,
                                 std::optional<immediate> data) {
  core().start(op, [&] { core().queue().send(op, buffers, core().groups().current(peer), data); });
}

void datagram_socket::start_receive(detail::operation_for<std::size_t>& op,
                                    std::span<const boost::asio::mutable_buffer> buffers,
                                    datagram_peer& sender) {
  core().start(op, [&] { core().queue().receive(op, buffers, sender); });
}

void datagram_socket::start_join(detail::operation_for<datagram_peer>& op, const endpoint& group,
                                 membership kind) {
  core().start(op, [&] { core().groups().join(op, group, kind, core().options().lookup_timeout); });
}

void datagram_socket::leave(const endpoint& group) {
  core().locked([&] { core().groups().leave(group); });
}

void datagram_socket::cancel() {
  core().locked([this] { core().cancel_all(); });
}

void datagram_socket::close() {
  core().locked([this] { core().close(); });
}

bool datagram_socket::is_open() const {
  return core().locked([this] { return core().is_open(); });
}

std::size_t datagram_socket::max_datagram_size() const {
  return core().locked([this] { return core().queue().max_size(); });
}

device datagram_socket::device() const {
  return core().locked([this] {
    std::ignore = core().queue();
    return detail::internals::make<rdmasio::device>(core().id().info().device);
  });
}

endpoint datagram_socket::local_endpoint() const {
  return core().locked([this] { return core().queue().home().address; });
}

diagnostics datagram_socket::diagnostics() const {
  return core().locked([this] { return core().last_failure(); });
}

counters datagram_socket::counters() const {
  return core().locked([this] { return core().traffic(); });
}

rdma_cm_id* datagram_socket::native_handle() const {
  return core().locked([this] { return core().id().native().get(); });
}

ibv_qp* datagram_socket::native_queue_pair() const {
  return core().locked(
      [this] { return core().is_open() ? core().queue().native().get() : nullptr; });
}

}  // namespace rdmasio
