#include "rpc/link.hpp"

#include <algorithm>

#include "rpc/tcp_transport.hpp"

namespace rdmasio::detail::calls {
namespace {

template <class Tag>
tagged_hook<Tag>& hook_of(exchange& each) noexcept {
  return each;
}

template <class List>
exchange& pop(List& from) noexcept {
  exchange& first = from.front();
  from.pop_front();
  return first;
}

side other_than(side one) noexcept { return one == side::client ? side::server : side::client; }

}  // namespace

void complete_with(io_engine& engine, operation& op, diagnostics cause) noexcept {
  op.outcome = cause.code;
  if (cause.code && cause.code != asio::error::operation_aborted) {
    attempt([&] { op.cause = std::make_unique<diagnostics>(std::move(cause)); });
  }
  attempt([&] { engine.complete(op); });  // It is queued even if asking for an iteration fails.
}

link::link(io_engine& engine, side own, connected socket, protocol rules,
           std::chrono::milliseconds patience)
    : engine_(engine), own_(own), protocol_(std::move(rules)), patience_(patience) {
  deferred_task& task = *this;
  if (channel* const* const over_rdma = std::get_if<channel*>(&socket)) {
    transport_ = std::make_unique<channel_transport>(**over_rdma, task);
  } else {
    transport_ = std::make_unique<tcp_transport>(*std::get<any_stream*>(socket), own, engine, task);
  }
  run_later();
}

// ---- The task ----

void link::run_deferred() {
  or_end([this] { run(); });
}

/// A server goes on in the background, so that a handler which blocks its thread delays neither the
/// clock of the calls behind it nor a client's cancellation. So does a client that has no calls.
void link::run() {
  const bool is_in_context = !engine_.is_in_background();
  if (!is_in_context && (needs_context() || transport_->is_inherited())) {
    transport_->flush();
    engine_.defer_to_context(resumption_);
    return;
  }
  const bool checks = is_check_due_ && is_in_context;
  if (checks) {
    transport_->refresh();
  } else if (is_check_due_) {
    engine_.defer_to_context(resumption_);
  }
  if (is_in_context) {
    due_.splice(due_.end(), due_in_context_);
  }
  transport_->flush();
  read_frames();
  while (!due_.empty()) {
    step(due_.front());
  }
  write_frames();
  transport_->flush();
  if (checks) {
    check_on_peer();
  }
  after_run();
}

void link::step(exchange& each) {
  hook_of<due_for_step>(each).unlink();
  if (each.out != sending::idle || each.in != receiving::idle || each.owes_cancel) {
    advance_output(each);
    advance_input(each);
  }
  advance(each);
}

void link::step_later(exchange& each) {
  hook_of<due_for_step>(each).unlink();
  due_.push_back(each);
  if (!has_ended()) {
    run_later();
  }
}

bool link::may_touch(exchange& each) {
  if (!engine_.is_in_background()) {
    return true;
  }
  hook_of<due_for_step>(each).unlink();
  due_in_context_.push_back(each);
  engine_.defer_to_context(resumption_);
  return false;
}

// ---- Slots ----

void link::open(exchange& each, std::uint16_t slot) {
  if (slot >= by_slot_.size()) {
    by_slot_.resize(slot + std::size_t{1});
  }
  by_slot_[slot] = &each;
  all_.push_back(each);
  each.slot = slot;
  each.is_open = true;
}

/// Nothing more is sent for it, and the peer has finished with what was offered.
void link::close(exchange& each) noexcept {
  by_slot_[each.slot] = nullptr;
  hook_of<sending_data>(each).unlink();
  each.is_open = each.has_offer = each.owes_cancel = false;
  if (each.out == sending::offered) {
    each.out = sending::taken;
  } else if (each.out == sending::to_offer || each.out == sending::in_frames) {
    each.out = sending::stopped;
  }
  if (each.in == receiving::wanted) {
    each.in = receiving::stopped;
  }
}

void link::release(exchange& each) noexcept {
  BOOST_ASSERT(!each.is_open && !each.lends_memory());
  hook_of<of_link>(each).unlink();
  hook_of<due_for_step>(each).unlink();
  hook_of<blocked_on_output>(each).unlink();
  each.reset_bodies();
}

// ---- Reading ----

void link::read_frames() {
  for (;;) {
    const std::span<const std::byte> bytes = transport_->peek();
    if (bytes.data() == nullptr || !take_frame(bytes)) {
      return;
    }
    transport_->pop();
  }
}

/// Returns false if the frame has to wait for the context.
bool link::take_frame(std::span<const std::byte> bytes) {
  const frame next = decode(bytes);
  const std::span<const std::byte> body = bytes.last(next.body_size);
  exchange* const of = next.slot < by_slot_.size() ? by_slot_[next.slot] : nullptr;
  const bool is_kept = next.what == kind::data && of != nullptr && of->in == receiving::wanted;
  if (is_kept && of->has_callers_destination && !may_touch(*of)) {
    return false;
  }
  if (!protocol_.on_frame(other_than(own_), next)) {
    return true;
  }
  const bool is_transfer = next.what >= kind::data && next.what <= kind::taken;
  progress_.has_read = true;
  if (!is_transfer) {
    on_frame(next, of, body);
    return true;
  }
  BOOST_ASSERT(of != nullptr);
  progress_.has_transferred = true;
  if (next.what == kind::offer) {
    of->ranges = decode_ranges(body, of->incoming_size);
    of->has_offer = true;
  } else if (next.what == kind::taken) {
    of->out = sending::taken;
  } else if (is_kept) {
    of->arrived +=
        asio::buffer_copy(of->destination + of->arrived, asio::buffer(body.data(), body.size()));
    of->in = of->arrived == of->incoming_size ? receiving::done : of->in;
  }
  step(*of);
  return true;
}

bool link::can_read_offer(const exchange& each) const noexcept {
  const channel_transport* const direct = transport_->direct();
  return direct != nullptr && direct->can_read_into(each.slice);
}

void link::advance_input(exchange& each) {
  if (each.has_offer && each.in == receiving::wanted && may_touch(each)) {
    each.read.on_completion = [this, &each] { step_later(each); };
    transport_->direct()->read(each.read, each.slice, each.ranges);
    each.in = receiving::reading;
  }
  if (each.in == receiving::reading && !each.read.is_pending()) {
    const error_code& outcome = each.read.outcome;
    each.in = outcome ? receiving::stopped : receiving::done;
    if (outcome && outcome != asio::error::operation_aborted &&
        outcome != asio::error::broken_pipe && !has_ended()) {
      each.read.throw_failure();
    }
  }
  // The peer takes an offer for read unless a cancellation comes before the answer.
  if (each.owes_cancel && may_write(each)) {
    write({.what = kind::cancel, .slot = each.slot});
    each.owes_cancel = false;
  }
  if (each.has_offer && each.in >= receiving::done && !each.owes_cancel && may_write(each)) {
    write({.what = kind::taken, .slot = each.slot});
    each.has_offer = false;
  }
}

void link::stop_input(exchange& each) {
  if (each.in == receiving::reading && !has_ended()) {
    transport_->direct()->cancel(each.read);
  } else if (each.in == receiving::wanted) {
    each.in = receiving::stopped;
  }
}

// ---- Writing ----

bool link::may_write(exchange& each) {
  if (has_ended()) {
    return false;
  }
  if ((blocked_.empty() || has_turn_ == &each) && transport_->can_write()) {
    return true;
  }
  if (!hook_of<blocked_on_output>(each).is_linked()) {
    blocked_.push_back(each);
    run_later();
  }
  return false;
}

void link::write(const frame& next, outgoing_body* body) {
  prefix_bytes prefix;
  piece_list pieces;
  pieces.emplace_back(prefix.data(), encode(next, prefix));
  if (body != nullptr) {
    body->take(next.body_size, pieces);
  }
  protocol_.on_frame(own_, next);
  transport_->write({pieces.data(), pieces.size()});
  written_since_data_ += header_size + next.body_size;
  progress_.has_written = true;
}

/// Large bodies take turns, a frame each. Other frames pass them, but leave them half of the link.
void link::write_frames() {
  while (transport_->can_write()) {
    const bool has_data = !sending_.empty() && may_touch(sending_.front());
    if (has_data && written_since_data_ >= largest_part) {
      write_data(pop(sending_));
    } else if (!blocked_.empty()) {
      exchange& first = pop(blocked_);
      has_turn_ = &first;
      step(first);
      has_turn_ = nullptr;
    } else if (!write_next()) {
      if (!has_data) {
        return;
      }
      write_data(pop(sending_));
    }
  }
  watch_peer();
}

bool link::has_output() const noexcept {
  return !blocked_.empty() || !sending_.empty() || !transport_->is_flushed();
}

void link::write_data(exchange& each) {
  write({.what = kind::data,
         .slot = each.slot,
         .body_size = std::min(each.output.left(), largest_part)},
        &each.output);
  written_since_data_ = 0;
  if (each.output.left() != 0) {
    sending_.push_back(each);
  } else {
    each.out = sending::done;
    step(each);
  }
}

void link::start_output(exchange& each, bool may_offer) {
  if (may_offer && each.output.left() >= least_zero_copy_size && !each.output.slices().empty() &&
      transport_->direct() != nullptr) {
    each.out = sending::to_offer;
    step_later(each);
  } else {
    each.out = sending::in_frames;
    sending_.push_back(each);
    run_later();
  }
}

void link::advance_output(exchange& each) {
  if (each.out == sending::to_offer && may_touch(each) && may_write(each)) {
    offer(each);
  }
  if (each.out == sending::taken) {
    if (!has_ended()) {
      each.retraction.on_completion = [this, &each] { step_later(each); };
      transport_->direct()->retract(each.retraction, each.windows);
    }
    each.out = sending::retracting;
  }
  if (each.out == sending::retracting && !each.retraction.is_pending()) {
    // Windows that are left were not closed, unless the connection has ended.
    if (!has_ended() && !each.windows.empty() && each.retraction.outcome) {
      each.retraction.throw_failure();
    }
    each.windows.clear();
    each.out = each.is_offer_cancelled ? sending::stopped : sending::done;
  }
}

void link::offer(exchange& each) {
  each.out = sending::offered;  // From here on, a failure must end the connection.
  each.windows = transport_->direct()->expose(each.output.slices());
  if (each.windows.empty()) {
    start_output(each, false);
    return;
  }
  std::array<std::byte, most_offer_ranges * remote_buffer::encoded_size> ranges{};
  std::size_t size = 0;
  for (const window_state::pointer& window : each.windows) {
    size += asio::buffer_copy(asio::buffer(ranges) + size, asio::buffer(window->remote().encode()));
  }
  const asio::const_buffer encoded(ranges.data(), size);
  outgoing_body body;
  body.assign({.buffers = {&encoded, 1}}, {});
  write({.what = kind::offer, .slot = each.slot, .body_size = size}, &body);
  await_transfer();
}

void link::stop_output(exchange& each) {
  if (each.out == sending::to_offer || each.out == sending::in_frames) {
    hook_of<sending_data>(each).unlink();
    each.out = sending::stopped;
  } else if (each.out == sending::offered) {
    each.is_offer_cancelled = true;
    await_transfer();
  }
}

// ---- Ending ----

void link::await_transfer() {
  progress_.has_transferred = true;
  watch_peer();
}

void link::watch_peer() {
  if (!stall_timer_.is_set() && !is_check_due_ && !has_ended()) {
    progress_ = {};
    stall_timer_.set(engine_, patience_, [this] {
      is_check_due_ = true;
      run_later();
    });
  }
}

void link::check_on_peer() {
  is_check_due_ = false;
  const wait now = awaited(progress_);
  stalled_periods_ = now.failure.empty() || now.has_progressed ? 0 : stalled_periods_ + 1;
  if (stalled_periods_ >= now.periods) {
    fail(asio::error::timed_out, "exchange frames", {},
         fmt::format("for {} ms, {}", (patience_ * stalled_periods_).count(), now.failure));
  }
  if (!now.failure.empty()) {
    watch_peer();
  }
}

bool link::has_failed() const noexcept {
  return ending_.code && ending_.code != asio::error::eof &&
         ending_.code != asio::error::operation_aborted;
}

void link::end_for_current_failure() noexcept {
  diagnostics cause{asio::error::no_memory};
  try {
    cause = current_failure();
  } catch (const std::bad_alloc&) {
    cause.detail.clear();
  }
  end(std::move(cause));
}

void link::end(diagnostics cause) noexcept {
  if (has_ended()) {
    return;
  }
  ending_ = std::move(cause);
  std::unique_ptr<frame_transport> last = std::move(transport_);
  if (last->direct() != nullptr &&
      (has_failed() || std::ranges::any_of(all_, &exchange::lends_memory))) {
    attempt([&] { last->direct()->abort(ending_); });
  }
  last.reset();
  deferred_task::unlink();
  resumption_.unlink();
  stall_timer_.cancel();
  has_turn_ = nullptr;
  for (exchange& each : all_) {
    each.is_offer_cancelled |= each.out == sending::offered;
    if (each.is_open) {
      on_unanswered(each);
      close(each);
    }
    step_later(each);
  }
  on_ended();
  while (!due_.empty()) {
    step(due_.front());
  }
}

}  // namespace rdmasio::detail::calls
