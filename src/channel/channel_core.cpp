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

/// How long a cancelled operation waits without progress before the connection is ended for it.
constexpr std::chrono::seconds release_limit{1};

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
                     .receive_depth = frame_receiver::widest_window},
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
    : socket_(socket),
      own_(hello_for(options)),
      max_buffer_size_(static_cast<std::uint32_t>(std::bit_floor(options.max_buffer_size))) {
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
  frame_pool_ = frame_pool::of(socket_.engine(), queues().domain(), frame_size,
                               frame_pool::kind::small_frames);
  frames_ = regions.empty()
                ? std::make_unique<frame_receiver>(queues())
                : std::make_unique<frame_receiver>(queues(), frame_size, regions.front());
  own_.frames = static_cast<std::uint8_t>(frames_->window());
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
  state_ = std::make_unique<protocol_state>(socket_, own_,
                                            channel_hello::decode(asio::buffer(info.peer_data)),
                                            max_buffer_size_, std::move(frame_pool_));
  return state_->link.protocol.control();
}

void channel_core::forget() noexcept {
  release_watch_.reset();
  state_.reset();
  frames_.reset();
  frame_pool_.reset();
}

const channel_protocol& channel_core::agreement() const {
  if (socket_.lacks_queues()) {
    socket_.refuse_unusable("ask about the connection");
  }
  static_cast<void>(socket_.peer_info());
  return state_->link.protocol;
}

one_sided_work& channel_core::one_sided() {
  if (!state_->one_sided) {
    state_->one_sided = std::make_unique<one_sided_work>(state_->link, state_->out);
  }
  return *state_->one_sided;
}

// ---- The peer's frames ----

[[gnu::flatten]] bool channel_core::take_arrivals() {
  bool any = false;
  while (const received* const arrived = queues().peek_message()) {
    take_frame(*arrived);
    any = true;
  }
  return any;
}

void channel_core::take_frame(const received& arrived) {
  frame_receiver::frame frame = frames_->open(arrived);
  channel_protocol& protocol = state_->link.protocol;
  const channel_protocol::arrival next = protocol.on_frame(frame.header, frame.body);
  queues().count_received(next.payload);
  if (next.kind != frame_kind::messages) {
    take_other(frame, next);
  } else if (next.body.size() != frame.body.size()) {
    take_split_messages(frame, next);
  } else if (next.argument != 1 || !state_->in.try_to_hand_over(next.body)) {
    state_->in.add_records(frames_->keep(frame, next.body, next.argument));
  }
  frames_->close(frame, protocol.credits());
}

[[gnu::noinline]] void channel_core::take_split_messages(frame_receiver::frame& frame,
                                                         const channel_protocol::arrival& next) {
  inbox& in = state_->in;
  if (!next.continued.empty()) {
    in.continue_message(frames_->keep(frame, next.continued));
  }
  if (!next.body.empty()) {
    in.add_records(frames_->keep(frame, next.body, next.argument));
  }
  if (!next.unfinished.empty()) {
    in.begin_message(record::length_at(next.unfinished.data()));
    if (const auto bytes = next.unfinished.subspan(record::prefix_size); !bytes.empty()) {
      in.continue_message(frames_->keep(frame, bytes));
    }
  }
  if (frame.area == nullptr) {
    in.serve();  // Only a few small buffers can be held, and the rest would be copied twice.
  }
}

[[gnu::noinline]] void channel_core::take_other(frame_receiver::frame& frame,
                                                const channel_protocol::arrival& next) {
  inbox& in = state_->in;
  switch (next.kind) {
    case frame_kind::fragment:
      in.on_fragment(next.argument, frames_->keep(frame, next.body));
      in.serve();
      break;
    case frame_kind::offer:
      in.on_offer(next.argument, channel_protocol::ranges_in(next.body), one_sided().transfers);
      break;
    case frame_kind::abandon:
      in.on_abandonment();
      break;
    case frame_kind::withdraw:
      in.on_withdrawal(next.argument);
      break;
    case frame_kind::taken:
    case frame_kind::declined:
    case frame_kind::pull:
      state_->out.on_answer(next.kind, next.argument);
      break;
    case frame_kind::revoke:
      one_sided().grants.on_revocation(channel_protocol::ranges_in(next.body).front());
      break;
    case frame_kind::close:
      state_->link.protocol.on_close(next, state_->out.has_undelivered());
      break;
    default:
      break;
  }
}

// ---- Sending what is due ----

[[gnu::noinline]] void channel_core::serve() {
  channel_link& link = state_->link;
  outbox& out = state_->out;
  one_sided_work* const extra = state_->one_sided.get();
  link.can_send = socket_.can_send();
  out.flush();
  state_->in.serve();
  if (state_->window || link.protocol.has_peer_run_out() || extra != nullptr) [[unlikely]] {
    serve_window();
  }
  // What the peer is waiting for goes before messages, which could use up every credit.
  if (!link.protocol.has_no_control_message()) [[unlikely]] {
    send_control_messages(false);
  }
  if (extra != nullptr) [[unlikely]] {
    serve_one_sided();
  }
  out.serve();
  out.flush();
  if (link.protocol.control().is_ending()) [[unlikely]] {
    send_control_messages(out.is_drained() && (extra == nullptr || extra->is_idle()));
  }
  while (link.protocol.is_credit_update_due() && link.is_up()) {
    link.send(link.protocol.credit_update());
  }
  if (link.can_send) {
    link.work.post();
  }
  if (release_watch_ && !has_cancelled()) [[unlikely]] {
    release_watch_.reset();
  }
  leave_operations_to_context();
}

/// A flush takes its credit before messages can, and messages go before new segments.
void channel_core::serve_one_sided() {
  one_sided_work& work = *state_->one_sided;
  const auto serve_flushes = [&] {
    if (state_->out.flush()) {
      work.flushes.serve();
    }
  };
  work.grants.serve();
  serve_flushes();
  state_->out.serve();
  state_->out.flush();
  work.transfers.serve();
  serve_flushes();
}

void channel_core::serve_window() {
  const incoming_offers* const offers = state_->in.offers();
  const bool is_needed = state_->link.protocol.has_peer_run_out() ||
                         (offers != nullptr && offers->first_idle() != nullptr);
  if (!state_->window && is_needed && frames_) {
    state_->window = std::make_unique<receive_window>(state_->link, *frames_, state_->in);
  }
  if (state_->window) {
    state_->window->serve();
    if (state_->window->is_at_rest()) {
      state_->link.protocol.forget_peer_ran_out();
      state_->window.reset();
    }
  }
  queues().hold_posts(!state_->link.can_send);
}

void channel_core::send_control_messages(bool is_drained) {
  channel_link& link = state_->link;
  while (const auto next =
             link.is_up() ? link.protocol.next_control_message(is_drained) : std::nullopt) {
    link.send(*next);
  }
}

void channel_core::leave_operations_to_context() {
  if (socket_.engine().is_in_background() &&
      (state_->in.has_waiting() || state_->out.has_waiting())) [[unlikely]] {
    socket_.serve_in_context();
  }
}

// ---- Checks ----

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

void channel_core::check_size(std::size_t size, std::string_view step) const {
  if (const std::size_t most = state_->link.protocol.peer_max_message_size(); size > most)
      [[unlikely]] {
    fail(error::message_too_long, step, queues().device_name(),
         fmt::format("{} bytes; the peer's max_message_size is {}", size, most));
  }
}

void channel_core::check_not_revoked(const remote_buffer& range, std::string_view step) const {
  if (state_->one_sided && state_->one_sided->grants.is_revoked_by_peer(range)) {
    fail(error::remote_access_denied, step, queues().device_name(),
         "the peer has revoked the grant");
  }
}

// ---- Messages ----

template <class Piece>
void channel_core::send_pieces(sized_operation& op, std::span<const Piece> pieces) {
  channel_link& link = state_->link;
  outbox& out = state_->out;
  std::size_t size = 0;
  for (const Piece& each : pieces) {
    size += each.size();
  }
  check_size(size, "send");
  // A message that comes alone goes at once. Those that follow it gather in a frame, and so does
  // the end of a large one while the device is busy.
  const bool is_alone =
      socket_.starts_burst() && (size <= link.protocol.eager_limit() || !out.is_busy());
  link.can_send = socket_.can_send();
  if (is_alone && out.can_send_alone(size)) {
    op.results = {size};
    socket_.engine().complete(op);
    socket_.post_or_abort([&] { out.send_alone(pieces, size); });
    return;
  }
  const bool is_sent = out.try_send(op, pieces, size, is_alone);
  if (!is_sent) {
    out.add(op, pieces, size);
  }
  if (is_alone || !is_sent) {
    socket_.or_abort([&] {
      out.serve();
      if (is_alone && out.flush() && link.can_send) {
        link.work.post();
      }
    });
  }
  if (!is_alone || !is_sent) {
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
  if (state_->link.protocol.receive_budget().is_update_due() && !socket_.ending()) [[unlikely]] {
    socket_.or_abort([this] { serve(); });
  }
}

void channel_core::after_waiting() {
  inbox& in = state_->in;
  if (socket_.ending()) [[unlikely]] {
    in.serve();
    return;
  }
  if (in.has_entries() || state_->link.protocol.control().peer_has_closed()) {
    socket_.or_abort([&] {
      in.serve();
      if (in.offers() != nullptr || state_->link.protocol.receive_budget().is_update_due()) {
        serve();
      }
    });
  }
  if (state_->window) {
    socket_.serve_later();  // Buffers may have become free, and the window may be the limit.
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
  if (!socket_.is_usable()) {
    return std::nullopt;
  }
  inbox& in = state_->in;
  std::optional<message> next = in.has_next() ? in.take() : in.try_take();
  if (!next && !in.has_waiting() && state_->link.protocol.has_peer_run_out()) {
    in.note_dry();
    socket_.serve_later();
  }
  after_taking();
  return next;
}

// ---- One-sided work ----

memory_window channel_core::grant(const memory_slice& range, remote_access access) {
  require_peer("grant access");
  const revocations& grants = one_sided().grants;
  queues().hold_posts(!socket_.can_send());
  return queues().grant(range, access,
                        [&grants](const remote_buffer& key) { return grants.is_spent(key); });
}

void channel_core::revoke(operation& op, memory_window& window) {
  constexpr std::string_view step = "revoke a grant";
  const window_state* const granted = internals::state_of(window).get();
  if (granted == nullptr) {
    fail(error::wrong_state, step, {}, "nothing is open");
  }
  if (!granted->is_of(socket_.engine()) || !(granted->is_of(queues()) || granted->is_closed())) {
    fail(error::invalid_option, step, queues().device_name(), "another connection has granted it");
  }
  if (granted->is_closed()) {
    socket_.engine().complete(op);
    return;
  }
  one_sided().grants.add(op, window);
  socket_.serve_later();
}

template <class Buffers>
void channel_core::start_transfer(sized_operation& op, const detail::transfer& what,
                                  Buffers buffers, std::size_t size) {
  check_not_revoked({what.target.address, size, what.target.key},
                    what.what == transfer::verb::read ? "read" : "write");
  one_sided().transfers.add(op, what, buffers, size);
  after_starting_transfer(what.what);
}

void channel_core::transfer(sized_operation& op, const detail::transfer& what,
                            std::span<const memory_slice> slices) {
  require_peer("transfer");
  start_transfer(op, what, slices, queues().check(what, slices));
}

void channel_core::transfer(sized_operation& op, const detail::transfer& what,
                            asio::const_buffer unregistered) {
  require_peer("transfer");
  queues().check(what, unregistered);
  start_transfer(op, what, unregistered, unregistered.size());
}

void channel_core::transfer_batch(sized_operation& op, detail::transfer::verb what,
                                  std::span<const piece> pieces,
                                  std::optional<asio::const_buffer> notice) {
  const std::string_view step = what == transfer::verb::read ? "read a batch" : "write a batch";
  require_peer(step);
  check_size(notice.value_or(asio::const_buffer()).size(), step);
  std::size_t index = 0;
  try {
    for (const piece& each : pieces) {
      if (queues().check({what, false, 0, each.remote}, std::span(&each.local, 1)) !=
          each.local.size()) {
        fail(error::out_of_range, step, queues().device_name(),
             fmt::format("a remote buffer of {} bytes cannot fill {}", each.remote.size,
                         each.local.size()));
      }
      check_not_revoked({each.remote.address, each.local.size(), each.remote.key}, step);
      ++index;
    }
  } catch (const diagnosed_error& refusal) {
    fail(refusal.code(), step, queues().device_name(),
         fmt::format("piece {}: {}", index, refusal.diagnostics().detail));
  }
  one_sided().transfers.add_batch(op, what, pieces, notice);
  after_starting_transfer(what);
}

void channel_core::after_starting_transfer(detail::transfer::verb what) {
  socket_.note_one_sided_work();
  has_written_ |= what == transfer::verb::write;
  if (socket_.starts_burst()) {
    socket_.or_abort([this] { serve(); });
  } else {
    // Its requests are posted with those that follow, and a message need not wait for that.
    state_->link.can_send = socket_.can_send();
    socket_.or_abort([this] { state_->one_sided->transfers.serve(); });
    socket_.serve_later();
  }
}

void channel_core::flush(operation& op) {
  require_peer("flush");
  one_sided().flushes.add(op);
  socket_.serve_later();
}

// ---- Cancelling and ending ----

void channel_core::stop_input() {
  state_->in.drop_all();
  state_->in.cancel_all();
  if (socket_.ending()) {
    state_->in.serve();
  }
}

void channel_core::cancel_transfer(operation& op, asio::cancellation_type type) {
  queues().poll_now();  // So that a transfer that has finished does not count as held.
  if (op.owner != nullptr && !state_->out.cancel(op, type) && !state_->in.cancel(op) &&
      !queues().cancel(op) && state_->one_sided) {
    state_->one_sided->cancel(op, type);
  }
}

bool channel_core::cancel_transfers() {
  if (!state_) {
    return false;
  }
  queues().poll_now();
  queues().cancel_sends();
  if (state_->one_sided) {
    state_->one_sided->cancel_all();
  }
  state_->out.cancel_all();
  state_->in.cancel_all();
  return has_cancelled();
}

bool channel_core::has_cancelled() const noexcept {
  return state_->out.has_cancelled() || state_->in.has_cancelled() ||
         (state_->one_sided && state_->one_sided->transfers.has_cancelled());
}

void channel_core::limit_cancellations() {
  if (!release_watch_) {
    release_watch_ = std::make_unique<release_watch>();
  }
  release_watch_->awaited_mark = state_->link.last_mark;
  if (!release_watch_->timer.is_set()) {
    watch_release();
  }
}

void channel_core::watch_release() {
  release_watch_->reached_mark = queues().reached_mark();
  release_watch_->timer.set(socket_.engine(), release_limit, [this] {
    socket_.poll_now();
    if (!release_watch_ || !has_cancelled()) {
      return;
    }
    if (std::min(queues().reached_mark(), release_watch_->awaited_mark) >
        release_watch_->reached_mark) {
      socket_.or_abort([this] { watch_release(); });
    } else {
      socket_.abort_for_cancel();
    }
  });
}

void channel_core::on_ended() {
  release_watch_.reset();
  state_->link.can_send = false;
  state_->window.reset();
  if (state_->one_sided) {
    state_->one_sided->on_ended(socket_.code_for_sends());
  }
  state_->out.fail_all(socket_.code_for_sends());
  state_->in.on_ended(socket_.ending());
  frames_.reset();
  leave_operations_to_context();
}

bool channel_core::has_unsent() const noexcept { return state_->out.has_open_frame(); }

std::size_t channel_core::window_size(buffer_side side) const noexcept {
  channel_protocol& protocol = state_->link.protocol;
  return (side == buffer_side::send ? protocol.send_budget() : protocol.receive_budget()).size();
}

std::uint64_t channel_core::delivery_progress() const noexcept {
  return state_->link.protocol.delivery_progress() + queues().reached_mark();
}

/// A one-sided write that has completed may be only in TCP's buffer, or waiting to go inline.
bool channel_core::has_unconfirmed_writes() const noexcept {
  return state_->out.has_unconfirmed() || (has_written_ && queues().has_unproven_sends());
}

bool channel_core::holds_borrowed_memory() const noexcept {
  return queues().holds_borrowed_memory() || state_->out.exposes_borrowed_memory();
}

}  // namespace rdmasio::detail
