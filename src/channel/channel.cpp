#include <rdmasio/channel.hpp>

#include "channel/channel_core.hpp"
#include "cm/request_core.hpp"

namespace rdmasio {
namespace {

using boost::asio::const_buffer;
using detail::channel_core;

void check_options(const channel_options& options) {
  constexpr std::size_t largest_message = std::numeric_limits<std::uint32_t>::max();
  if (options.max_message_size > largest_message ||
      options.eager_limit > detail::largest_eager_limit) {
    detail::fail(
        error::invalid_option, "make a channel", {},
        fmt::format("max_message_size is {} and eager_limit {}; they can be at most {} and {}",
                    options.max_message_size, options.eager_limit, largest_message,
                    detail::largest_eager_limit));
  }
  if (constexpr std::size_t most = std::size_t{256} << 20U; options.max_buffer_size > most) {
    detail::fail(
        error::invalid_option, "make a channel", {},
        fmt::format("max_buffer_size is {}; it can be at most {}", options.max_buffer_size, most));
  }
  if (options.shared_receives) {
    detail::check_shared_queue(*options.shared_receives);
  }
  detail::check_socket_options(options.timeouts, options.parameters);
}

channel_core& as_channel(detail::socket_core& core) {
  return static_cast<channel_core&>(core.protocol());
}

/// Asks about the peer, which must be known.
template <class Query>
auto ask(detail::socket_core& core, Query query) {
  return core.locked([&] { return query(core, as_channel(core).agreement()); });
}

}  // namespace

channel::channel(const executor_argument& executor, const channel_options& options)
    : connected_socket(executor.get()), options_(options) {
  check_options(options);
}

channel::channel(connection_request&& request, const channel_options& options)
    : channel(detail::request_core::executor_of(request), std::move(request), options) {}

channel::channel(const executor_argument& executor, connection_request&& request,
                 const channel_options& options)
    : channel(executor, options) {
  adopt(request);
}

const detail::handshake_codec& channel::codec() noexcept { return detail::channel_codec(); }

detail::socket_core* channel::make_core(detail::io_engine& engine) const {
  return channel_core::make_socket(engine, options_).release();
}

[[gnu::flatten]] void channel::start_send(sized_operation& op,
                                          std::span<const const_buffer> buffers) {
  detail::socket_core& self = core_ ? static_cast<detail::socket_core&>(*core_) : core();
  self.start(op, [&] { as_channel(self).send(op, buffers); });
}

void channel::start_send(sized_operation& op, std::span<const memory_slice> slices) {
  detail::socket_core& self = core();
  self.start(op, [&] { as_channel(self).send(op, slices); });
}

[[gnu::flatten]] void channel::start_receive(detail::operation_for<message>& op) {
  detail::socket_core& self = core_ ? static_cast<detail::socket_core&>(*core_) : core();
  self.start(op, [&] { as_channel(self).receive(op); });
}

void channel::start_receive(sized_operation& op, boost::asio::mutable_buffer bytes,
                            const memory_slice& slice) {
  detail::socket_core& self = core();
  self.start(op, [&] { as_channel(self).receive(op, bytes, slice); });
}

void channel::start_transfer(sized_operation& op, const detail::transfer& what,
                             std::span<const memory_slice> slices) {
  detail::socket_core& self = core();
  self.start(op, [&] { as_channel(self).transfer(op, what, slices); });
}

void channel::start_transfer(sized_operation& op, const detail::transfer& what,
                             const_buffer unregistered) {
  detail::socket_core& self = core();
  self.start(op, [&] { as_channel(self).transfer(op, what, unregistered); });
}

void channel::start_batch(sized_operation& op, verb what, std::span<const piece> pieces,
                          std::optional<const_buffer> notice) {
  detail::socket_core& self = core();
  self.start(op, [&] { as_channel(self).transfer_batch(op, what, pieces, notice); });
}

void channel::start_flush(detail::operation& op) {
  detail::socket_core& self = core();
  self.start(op, [&] { as_channel(self).flush(op); });
}

// Closing a window takes the lock, so one that is not taken over is closed only after `start`.
void channel::start_revoke(detail::operation& op, memory_window window) {
  detail::socket_core& self = core();
  self.start(op, [&] { as_channel(self).revoke(op, window); });
}

std::optional<message> channel::try_receive() {
  detail::socket_core& self = core();
  const std::scoped_lock held(self.engine().mutex());
  return as_channel(self).try_receive();
}

memory_window channel::grant(const memory_slice& range, remote_access access) {
  detail::socket_core& self = core();
  return self.locked([&] { return as_channel(self).grant(range, access); });
}

protection_domain channel::domain() const {
  return ask(core(), [](const detail::socket_core& self, const auto& /*agreed*/) {
    return detail::internals::make<protection_domain>(self.queues().domain());
  });
}

capabilities channel::capabilities() const {
  return ask(core(), [](const detail::socket_core& self, const auto& /*agreed*/) {
    return self.queues().limits();
  });
}

std::size_t channel::eager_limit() const {
  return ask(core(), [](const auto& /*self*/, const auto& agreed) { return agreed.eager_limit(); });
}

std::size_t channel::peer_max_message_size() const {
  return ask(core(), [](const auto& /*self*/, const auto& agreed) {
    return agreed.peer_max_message_size();
  });
}

const_buffer channel::private_data() const {
  return core().locked([this] { return codec().application_data(core().peer_info()); });
}

}  // namespace rdmasio
