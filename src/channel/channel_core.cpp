#include "channel/channel_core.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/process_wide.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::uint32_t least_budget = 64 * 1024;
constexpr std::uint32_t eager_messages_in_budget = 8;

// With the spare slot, each is one below a power of two, to which providers round up. A deeper
// queue asks for fewer completions, and takes more of the provider's memory.
constexpr std::uint32_t send_depth = 254;
constexpr std::uint32_t send_depth_among_many = 62;

class channel_hello_codec final : public handshake_codec {
 public:
  [[nodiscard]] std::string validate(const connection_info& info) const override {
    return channel_hello::validate(asio::buffer(info.peer_data));
  }
  [[nodiscard]] asio::const_buffer application_data(const connection_info& info) const override {
    const asio::const_buffer all = asio::buffer(info.peer_data);
    return asio::buffer(all + channel_hello::encoded_size,
                        channel_hello::decode(all).application_size);
  }

 private:
  [[nodiscard]] std::size_t room_in(std::size_t raw) const noexcept override {
    return raw - channel_hello::encoded_size;
  }
};

connection_options connection_options_for(const channel_options& options) {
  return {.queues = {.send_depth = options.shared_receives ? send_depth_among_many : send_depth,
                     .receive_depth = frame_receiver::full_window},
          .shared_receives = options.shared_receives,
          .parameters = options.parameters,
          .local = options.local};
}

channel_hello hello_for(const channel_options& options) {
  auto eager_limit = static_cast<std::uint32_t>(options.eager_limit);
  if (options.shared_receives) {
    eager_limit = std::min(eager_limit, options.shared_receives->buffer_size);
  }
  return {.max_message_size = static_cast<std::uint32_t>(options.max_message_size),
          .eager_limit = eager_limit,
          .budget = std::bit_ceil(std::max(least_budget, eager_messages_in_budget * eager_limit))};
}

}  // namespace

const handshake_codec& channel_codec() noexcept { return never_destroyed<channel_hello_codec>(); }

std::unique_ptr<socket_core> channel_core::make_socket(io_engine& engine,
                                                       const channel_options& options) {
  auto socket =
      std::make_unique<socket_core>(engine, channel_codec(), options.timeouts,
                                    connection_options_for(options), connector::domain_choice());
  socket->attach(std::make_unique<channel_core>(*socket, options));
  return socket;
}

channel_core::channel_core(socket_core& socket, const channel_options& options)
    : socket_(socket), own_(hello_for(options)) {
  queues().plan_shared_receives(frame_receiver::plan_for);
}

region_plans channel_core::plan_regions() const {
  if (queues().shared_queue()) {
    return {};
  }
  return {{frame_receiver::memory_for(frame_size_for(own_.eager_limit)), with_relaxed_ordering}};
}

void channel_core::take_regions(connection_regions regions) {
  const std::size_t frame_size = frame_size_for(own_.eager_limit);
  frame_pool_ = frame_pool::of(socket_.engine(), queues().domain(), frame_size);
  frames_ = regions.empty()
                ? std::make_unique<frame_receiver>(queues())
                : std::make_unique<frame_receiver>(queues(), frame_size, regions.front());
  own_.frames = frames_->window();
}

private_bytes channel_core::hello(asio::const_buffer application_data) const {
  channel_hello own = own_;
  own.application_size = static_cast<std::uint8_t>(application_data.size());
  const auto header = own.encode();
  private_bytes bytes(header.size() + application_data.size());
  asio::buffer_copy(asio::buffer(bytes),
                    std::array{asio::const_buffer(asio::buffer(header)), application_data});
  return bytes;
}

control_protocol& channel_core::negotiate(const connection_info& info) {
  state_ = std::make_unique<protocol_state>(queues(), own_,
                                            channel_hello::decode(asio::buffer(info.peer_data)),
                                            std::move(frame_pool_), socket_.task());
  return state_->link.protocol.control();
}

void channel_core::forget() noexcept {
  state_.reset();
  frames_.reset();
  frame_pool_.reset();
}

const channel_protocol& channel_core::agreement() const {
  static_cast<void>(socket_.peer_info());
  return state_->link.protocol;
}

[[gnu::flatten]] bool channel_core::take_arrivals() {
  bool any = false;
  while (std::optional<received> arrived = queues().take_message()) {
    take_frame(std::move(*arrived));
    any = true;
  }
  return any;
}

void channel_core::take_frame(received arrived) {
  channel_protocol& protocol = state_->link.protocol;
  inbox& in = state_->in;
  const asio::mutable_buffer bytes = arrived.data();
  const auto [kind, argument, body] =
      protocol.on_frame({static_cast<std::byte*>(bytes.data()), bytes.size()},
                        !state_->out.is_drained() || state_->out.has_lost_message());
  switch (kind) {
    case frame_kind::messages:
      in.add(frames_->keep(std::move(arrived).slice(), body, argument));
      frames_->widen(protocol.credits());
      return;
    case frame_kind::offer:
      in.add(message_batch::offering(argument));
      break;
    case frame_kind::fragment:
      in.on_fragment(body);
      frames_->widen(protocol.credits());
      break;
    case frame_kind::written:
      in.on_written();
      break;
    case frame_kind::withdraw:
      in.on_withdrawal();
      break;
    case frame_kind::ping:
    case frame_kind::pong:
      frames_->narrow(protocol.credits());
      break;
    default:
      break;
  }
  frames_->give_back(std::move(arrived).slice());
}

[[gnu::noinline]] void channel_core::serve() {
  channel_link& link = state_->link;
  link.can_send = socket_.can_send();
  const auto send_control_messages = [&link](bool is_drained) {
    while (const auto next =
               link.is_up() ? link.protocol.next_control_message(is_drained) : std::nullopt) {
      link.send(*next);
    }
  };
  // What the peer is waiting for goes before messages, which could use up every credit.
  state_->in.serve();
  if (!link.protocol.control().is_idle()) [[unlikely]] {
    send_control_messages(false);
  }
  state_->out.serve();
  if (link.protocol.control().is_ending()) [[unlikely]] {
    send_control_messages(state_->out.is_drained());
  }
  if (const auto update = link.is_up() ? link.protocol.next_credit_update() : std::nullopt) {
    link.send(*update);
  }
  link.work.post();
  leave_operations_to_context();
}

void channel_core::leave_operations_to_context() {
  if (socket_.engine().is_in_background() &&
      (state_->in.has_waiting() || state_->out.has_waiting())) [[unlikely]] {
    socket_.serve_in_context();
  }
}

void channel_core::require_peer(std::string_view step) const {
  if (!socket_.is_usable()) [[unlikely]] {
    socket_.refuse_unusable(step);
  }
  if (socket_.ending() || state_->link.protocol.control().peer_has_closed()) [[unlikely]] {
    fail(socket_.code_for_sends(), step, queues().device_name());
  }
}

void channel_core::check_slice(const memory_slice& slice, std::string_view step) const {
  queues().require_own(slice, step);
  if (!is_host_memory(slice)) {
    fail(error::not_supported, step, queues().device_name(),
         "a message may have to be copied, and device memory, such as a dma-buf, cannot be; "
         "read or write it instead");
  }
}

template <class Piece>
void channel_core::send_pieces(sized_operation& op, std::span<const Piece> pieces) {
  channel_link& link = state_->link;
  std::size_t size = 0;
  for (const Piece& each : pieces) {
    size += each.size();
  }
  if (size > link.protocol.peer_max_message_size()) [[unlikely]] {
    fail(error::message_too_long, "send", queues().device_name(),
         fmt::format("{} bytes; the peer's max_message_size is {}", size,
                     link.protocol.peer_max_message_size()));
  }
  // A message that comes alone goes at once. Those that follow it gather in a frame.
  const bool is_alone = socket_.starts_burst();
  link.can_send = socket_.can_send();
  try {
    state_->out.send(op, pieces, size, is_alone);
  } catch (const std::exception&) {
    socket_.abort(
        current_failure());  // Making room may have lost a frame of sends that had completed.
    throw;
  }
  if (is_alone) {
    socket_.or_abort([&] {
      state_->out.serve();
      link.work.post();
    });
  } else {
    socket_.serve_later();
  }
}

void channel_core::send(sized_operation& op, std::span<const asio::const_buffer> buffers) {
  require_peer("send");
  send_pieces(op, buffers);
}

void channel_core::send(sized_operation& op, std::span<const memory_slice> slices) {
  require_peer("send");
  for (const memory_slice& slice : slices) {
    check_slice(slice, "send");
  }
  send_pieces(op, slices);
}

void channel_core::after_taking() {
  if (state_->link.protocol.is_budget_due() && !socket_.ending()) [[unlikely]] {
    socket_.or_abort([this] { serve(); });
  }
}

void channel_core::after_waiting() {
  if (socket_.ending()) [[unlikely]] {
    state_->in.serve();
    return;
  }
  if (state_->in.has_batches() || state_->link.protocol.control().peer_has_closed()) {
    socket_.or_abort([this] { serve(); });
  }
  queues().expect_message();
}

void channel_core::receive(operation_for<message>& op) {
  if (!socket_.is_usable()) [[unlikely]] {
    socket_.refuse_unusable("receive");
  }
  if (state_->in.has_next()) {
    std::construct_at(&std::get<0>(op.results), state_->in.take());  // It was empty.
    socket_.engine().complete(op);
    after_taking();
  } else {
    state_->in.wait(op);
    after_waiting();
  }
}

void channel_core::receive(sized_operation& op, asio::mutable_buffer bytes,
                           const memory_slice& slice) {
  if (!socket_.is_usable()) {
    socket_.refuse_unusable("receive");
  }
  check_slice(slice, "receive");
  queues().require_writable(slice, "receive");
  state_->in.wait(op, bytes, slice);
  after_waiting();
}

std::optional<message> channel_core::try_receive() {
  if (!socket_.is_usable() || !state_->in.has_next()) {
    return std::nullopt;
  }
  message next = state_->in.take();
  after_taking();
  return next;
}

memory_window channel_core::grant(const memory_slice& range, remote_access access) {
  require_peer("grant access");
  socket_.require_queues("grant access");
  return queues().grant(range, access);
}

void channel_core::stop_input() {
  state_->in.drop_all();
  state_->in.cancel_all();
  if (socket_.ending()) {
    state_->in.serve();
  }
}

void channel_core::cancel_transfer(operation& op) {
  queues().poll_now();  // So that a transfer that has finished does not count as held.
  if (op.owner != nullptr && !queues().cancel(op) && !state_->out.cancel(op)) {
    state_->in.cancel(op);
  }
}

bool channel_core::cancel_transfers() {
  if (!state_) {
    return false;
  }
  queues().poll_now();
  const bool holds_transfer = queues().cancel_sends();
  const bool holds_send = state_->out.cancel_all();
  return state_->in.cancel_all() || holds_send || holds_transfer;
}

void channel_core::on_ended() {
  state_->link.can_send = false;
  state_->out.fail_all(socket_.code_for_sends());
  state_->in.on_ended(socket_.ending());
  frames_.reset();
  leave_operations_to_context();
}

bool channel_core::has_unsent() const noexcept { return state_->out.has_open_frame(); }

std::uint64_t channel_core::delivery_progress() const noexcept {
  return state_->link.protocol.delivery_progress() + queues().reached_mark();
}

/// A one-sided write that has completed may be only in TCP's buffer, or waiting to go inline.
bool channel_core::has_unconfirmed_writes() const noexcept {
  return !state_->link.protocol.has_peer_taken_all() ||
         (has_written_ && queues().has_unproven_sends());
}

bool channel_core::holds_borrowed_memory() const noexcept {
  return queues().holds_borrowed_memory() || state_->in.exposes_borrowed_memory();
}

}  // namespace rdmasio::detail
