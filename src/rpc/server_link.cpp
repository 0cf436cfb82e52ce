#include "rpc/server_link.hpp"

#include <algorithm>
#include <limits>

namespace rdmasio::detail::calls {
namespace {

/// How long a server that is stopping waits for an idle client to answer its goodbye. A client
/// whose context is not running sees the goodbye before it sends another call.
constexpr std::chrono::seconds goodbye_patience{1};

/// The server cannot see how far a client has read an offer. It waits one period more for each of
/// these.
constexpr std::size_t offered_bytes_per_period = std::size_t{64} << 20U;

void refuse_second_answer(const served_call& call) {
  if (call.verdict || call.reply_op != nullptr) {
    fail(error::wrong_state, "answer a call", {}, "it has an answer already");
  }
}

/// Call it just before a call's slot is closed.
void count_end(served_call& call) noexcept {
  if (is_counting && call.is_timed) [[unlikely]] {
    call.is_timed = false;
    call.method->meter.end_timed(method_meter::clock::now() - call.arrival);
  } else {
    call.method->meter.end();
  }
}

}  // namespace

/// Small requests come unasked, so their limit keeps them to half of a client's bytes. A client can
/// have twice its calls in memory, because a handler may go on after its answer has freed the slot.
hello server_link::hello_for(const rpc::server_options& options) noexcept {
  const std::size_t share = options.max_bytes_per_client / 4 / options.max_calls_per_client;
  return {side::server, static_cast<std::uint16_t>(options.max_calls_per_client),
          static_cast<std::uint32_t>(options.max_request_size),
          static_cast<std::uint32_t>(std::min(share, largest_part))};
}

server_link::server_link(io_engine& engine, const std::shared_ptr<server_state>& server,
                         const client_info& client)
    : core(engine),
      link(engine, side::server, client.socket, client.rules, server->options.rdma.timeouts.close),
      server_(server),
      methods_(server->methods.on(engine)),
      label_(client.label),
      domain_(client.domain),
      pool_(engine.service<node_pool<served_call>>()),
      workers_(engine, server->options.max_calls_per_client) {}

// ---- The client's frames ----

void server_link::on_frame(const frame& next, exchange* of, std::span<const std::byte> /*body*/) {
  if (next.what == kind::call) {
    on_call(next);
  } else if (next.what == kind::cancel) {
    auto& call = static_cast<served_call&>(*of);
    give_up(call);
    step(call);
  }
}

void server_link::on_call(const frame& next) {
  served_call& call = pool_.take();
  try {
    open(call, next.slot);
  } catch (...) {
    pool_.give_back(call);
    throw;
  }
  call.now = stage::arriving;
  call.incoming_size = next.size;
  call.is_held = next.body_size != next.size;
  call.may_offer_reply = next.may_offer;
  call.method = methods_.find(next.method);
  if (call.method == nullptr) [[unlikely]] {
    refuse_unknown_method(call, next.method);
    return;
  }
  if (call.method->meter.begin(next.size)) [[unlikely]] {
    call.is_timed = true;
    call.arrival = method_meter::clock::now();
    call.method->meter.begin_timed(call.arrival);
  }
  const bool is_busy = counted_calls_ != 0;
  call.is_counted = server_->calls.try_take(1, is_busy);
  counted_calls_ += call.is_counted ? 1U : 0U;
  if (!call.is_counted || !server_->bytes.try_take(next.body_size, is_busy)) [[unlikely]] {
    finish(call, status::overloaded);
    step(call);
    return;
  }
  call.bytes_taken = next.body_size;
  if (next.argument != 0) {
    const std::chrono::milliseconds limit(next.argument);
    call.expiry = deadline::clock::now() + limit;
    call.timer.set(engine(), limit, [this, &call] {
      or_end([&] {
        give_up(call);
        step_later(call);
      });
    });
  }
  if (call.is_held && !call.is_on_demand()) {
    call.now = stage::waiting_for_memory;
    waiting_for_memory_.push_back(call);
  } else {
    call.owned = transport().take(next.body_size);
    make_ready(call);
  }
}

/// Only the first of a connection is logged, so that a client cannot fill the log.
void server_link::refuse_unknown_method(served_call& call, std::string_view name) {
  ++methods_.unknown_method_calls;
  if (!std::exchange(has_logged_unknown_method_, true)) {
    log(engine(), events::unknown_method, label_, field("method", name));
  }
  finish(call, status::unknown_method);
  step(call);
}

/// Large requests have the other half of the client's bytes.
void server_link::pull_requests() {
  const std::size_t most = server_->options.max_bytes_per_client / 2;
  while (!waiting_for_memory_.empty()) {
    served_call& call = waiting_for_memory_.front();
    if (pulled_bytes_ != 0 && pulled_bytes_ + call.incoming_size > most) {
      return;
    }
    waiting_for_memory_.pop_front();
    call.now = stage::arriving;
    if (server_->bytes.try_take(call.incoming_size, counted_calls_ > 1)) {
      call.bytes_taken = call.incoming_size;
      pulled_bytes_ += call.incoming_size;
      call.owes_pull = !attempt([&] { call.allocate_destination(); }).code;
    }
    if (call.owes_pull) {
      call.in = receiving::wanted;
    } else {
      finish(call, status::overloaded);
    }
    step(call);
  }
}

// ---- Workers ----

void server_link::make_ready(served_call& call) {
  call.now = stage::ready;
  ready_.push_back(call);
}

void server_link::start_handlers() noexcept {
  if (has_ended()) {
    workers_.dismiss_idle();
  } else if (!ready_.empty()) {
    workers_.rouse_one();
  }
  wake_session();
}

bool server_link::lacks_worker() const noexcept {
  return !has_ended() && !ready_.empty() && workers_.needs_more();
}

void server_link::wake_session() noexcept {
  const bool is_due = waits_for_workers_ ? workers_.is_empty() : has_ended() || lacks_worker();
  if (is_due && session_wait_ != nullptr) [[unlikely]] {
    complete_with(engine(), *std::exchange(session_wait_, nullptr),
                  {has_ended() ? asio::error::eof : error_code()});
  }
}

void server_link::start_wait(operation& op, bool until_workers_end) {
  start(op, [&] {
    session_wait_ = &op;
    waits_for_workers_ = until_workers_end;
    wake_session();
  });
}

bool server_link::needs_worker() {
  return locked([this] { return lacks_worker(); });
}

void server_link::add_worker(worker& made) {
  locked([&] {
    workers_.add(made);
    or_end([this] { workers_.trim_later(); });
  });
}

void server_link::remove_worker(worker& gone) noexcept {
  if (engine().is_abandoned()) {
    return;
  }
  const auto held = engine().lock();
  workers_.remove(gone);
  if (served_call* const call = std::exchange(gone.call, nullptr)) {
    end({asio::error::no_memory});  // Only that, or the end of the context, destroys a busy worker.
    end_handler(*call, status::handler_failed);
  }
  start_handlers();
}

void server_link::end_handler(served_call& call, status unless_settled) noexcept {
  try {
    finish(call, unless_settled);
  } catch (const std::exception&) {
    end({asio::error::no_memory});
    return;
  }
  step_or_end(call);
}

served_call* server_link::take_next(worker& free, bool has_failed) noexcept {
  if (engine().is_abandoned()) [[unlikely]] {
    return nullptr;
  }
  const auto held = engine().lock();
  workers_.note_arrival(free);
  if (served_call* const last = std::exchange(free.call, nullptr)) {
    const bool has_replied = last->has_tried_reply;
    const status plain = has_failed || has_replied ? status::handler_failed : status::ok;
    end_handler(*last, last->is_cancelled ? status::cancelled : plain);
    if (!has_replied) {
      return nullptr;  // Its handler may never have given the thread to other work.
    }
  }
  while (!ready_.empty()) {
    served_call& next = ready_.front();
    if (next.has_expired()) [[unlikely]] {
      end_handler(next, status::cancelled);
      continue;
    }
    ready_.pop_front();
    next.now = stage::running;
    next.runner = &free;
    free.call = &next;
    ++free.calls_taken;
    if (!ready_.empty()) {
      // That rouses another worker if this handler waits, or if another thread is free.
      or_end([this] { run_later(); });
    }
    return &next;
  }
  return nullptr;
}

void server_link::start_idling(operation_for<bool>& op, worker& free) {
  start(op, [&] {
    workers_.wait(free, op);
    start_handlers();
  });
}

// ---- A handler's operations ----

void server_link::start_receive(operation_for<std::size_t>& op, served_call& call,
                                const rpc::into& destination) {
  constexpr std::string_view step = "receive a request";
  start(op, [&] {
    if (call.is_cancelled) {
      fail(asio::error::operation_aborted, step);
    }
    if (call.is_received || call.verdict || call.reply_op != nullptr) {
      fail(error::wrong_state, step, {}, "it has been received, taken or answered already");
    }
    check_destination(destination, step);
    op.results = {call.incoming_size};
    if (destination.bytes.size() < call.incoming_size) {
      fail(error::message_too_long, step, {},
           fmt::format("{} bytes do not fit a destination of {}", call.incoming_size,
                       destination.bytes.size()));
    }
    call.is_received = true;
    if (!call.is_held || !call.is_on_demand()) {
      asio::buffer_copy(destination.bytes, call.owned.data());
      complete_with(engine(), op, {});
      return;
    }
    op.entry = &call;
    call.receive_op = &op;
    call.use_destination(destination);
    call.in = receiving::wanted;
    call.owes_pull = true;
    step_or_end(call);
  });
}

void server_link::start_reply(operation& op, served_call& call, const body_view& body) {
  constexpr std::string_view step = "answer a call";
  start(op, [&] {
    if (call.is_cancelled.load(std::memory_order_relaxed)) [[unlikely]] {
      fail(asio::error::operation_aborted, step);
    }
    refuse_second_answer(call);
    call.has_tried_reply = true;
    call.output.assign(body, step);
    if (const std::size_t size = call.output.left(); size > rules().client().max_size) {
      call.argument = static_cast<std::uint32_t>(
          std::min<std::size_t>(size, std::numeric_limits<std::uint32_t>::max()));
      settle(call, status::too_long);
      step_or_end(call);
      fail(rpc::error::reply_too_long, step, {},
           fmt::format("{} bytes; the client's max_reply_size is {}", size,
                       rules().client().max_size));
    }
    stop_input(call);
    op.entry = &call;
    call.reply_op = &op;
    step_or_end(call);
  });
}

void server_link::fail_call(served_call& call, std::int32_t code, std::string_view text) {
  if (code == 0) {
    fail(error::invalid_option, "answer a call", {}, "an error's code must not be 0");
  }
  locked([&] {
    if (call.is_cancelled) {
      return;
    }
    refuse_second_answer(call);
    call.text = text.substr(0, longest_text);
    call.argument = static_cast<std::uint32_t>(code);
    settle(call, status::application);
    step_or_end(call);
  });
}

void server_link::cancel(operation& op, asio::cancellation_type type) {
  if (&op == session_wait_) {
    complete_with(engine(), *std::exchange(session_wait_, nullptr),
                  {asio::error::operation_aborted});
  } else if (type != asio::cancellation_type::total) {
    auto& call = static_cast<served_call&>(*op.entry);
    or_end([&] {
      &op == call.reply_op ? stop_reply(call) : stop_input(call);
      step(call);
    });
  }
}

// ---- A call's course ----

void server_link::give_up(served_call& call) {
  if (call.is_cancelled.exchange(true)) {
    return;
  }
  if (call.now == stage::running) {
    stop_input(call);
    stop_reply(call);
    const bool was_read =
        call.out >= sending::taken && call.out <= sending::done && !call.is_offer_cancelled;
    if (!call.verdict && !was_read) {
      call.runner->interrupt(asio::cancellation_type::terminal);
    }
  } else if (call.now != stage::finished) {
    finish(call, status::cancelled);
  }
}

/// No handler is to run for it any more.
void server_link::finish(served_call& call, status unless_settled) {
  call.tagged_hook<served_call>::unlink();
  call.now = stage::finished;
  call.runner = nullptr;
  if (call.verdict && !call.is_open) [[likely]] {
    return;
  }
  stop_reply(call);
  settle(call, unless_settled);
}

void server_link::settle(served_call& call, status verdict) {
  call.verdict = call.verdict.value_or(verdict);
  stop_input(call);
}

void server_link::stop_reply(served_call& call) {
  if (call.reply_op != nullptr && call.out == sending::idle) {
    complete_with(engine(), *std::exchange(call.reply_op, nullptr),
                  {asio::error::operation_aborted});
    return;
  }
  call.owes_cancel |= call.out == sending::offered && !call.is_offer_cancelled;
  stop_output(call);
}

void server_link::step_or_end(served_call& call) noexcept {
  if (has_ended()) {
    step(call);
  } else {
    or_end([&] { step(call); });
  }
}

void server_link::advance(exchange& each) {
  auto& call = static_cast<served_call&>(each);
  if (call.in != receiving::idle) {
    advance_request(call);
  }
  if (call.reply_op != nullptr) {
    advance_reply(call);
  }
  if (call.verdict && call.is_open && !call.lends_memory() && may_write(call)) {
    send_verdict(call);
  }
  if (call.now == stage::finished && !call.is_open && !call.lends_memory()) {
    retire(call);
  }
}

void server_link::advance_request(served_call& call) {
  if (call.owes_pull && call.in == receiving::wanted && may_write(call)) {
    call.owes_pull = false;
    write({.what = kind::pull, .slot = call.slot, .may_offer = can_read_offer(call)});
    await_transfer();
  }
  if (call.in == receiving::done && call.now == stage::arriving) {
    make_ready(call);
  } else if (call.in >= receiving::done && call.receive_op != nullptr) {
    const bool is_whole = call.in == receiving::done && !call.is_cancelled;
    call.receive_op->results = {is_whole ? call.incoming_size : 0};
    call.slice = {};
    complete_with(engine(), *std::exchange(call.receive_op, nullptr),
                  {is_whole ? error_code() : asio::error::operation_aborted});
  }
}

void server_link::advance_reply(served_call& call) {
  if (call.out == sending::idle && !call.lends_memory() && may_touch(call) && may_write(call)) {
    const std::size_t size = call.output.left();
    if (size <= largest_part) [[likely]] {
      write({.what = kind::reply, .slot = call.slot, .body_size = size}, &call.output);
      call.verdict = status::ok;
      call.method->meter.count_reply(size);
      count_end(call);
      link::close(call);
      call.timer.cancel();
      call.output.clear();
      engine().complete(*std::exchange(call.reply_op, nullptr));
      return;
    }
    write({.what = kind::begin, .slot = call.slot, .size = static_cast<std::uint32_t>(size)});
    call.method->meter.count_reply(size);
    start_output(call, call.may_offer_reply);
  }
  if (call.out >= sending::done) {
    const bool is_whole = call.out == sending::done;
    const status failure = call.is_cancelled ? status::cancelled : status::handler_failed;
    call.verdict = is_whole ? status::ok : failure;
    call.output.clear();
    complete_with(engine(), *std::exchange(call.reply_op, nullptr),
                  {is_whole ? error_code() : asio::error::operation_aborted});
  }
}

void server_link::send_verdict(served_call& call) {
  frame reply{.what = kind::reply, .slot = call.slot, .outcome = call.verdict.value_or(status::ok)};
  if (reply.outcome == status::application) {
    const asio::const_buffer text = asio::buffer(call.text);
    call.output.assign({.buffers = {&text, 1}}, {});
    reply.argument = call.argument;
    reply.body_size = text.size();
  } else if (reply.outcome == status::too_long) {
    reply.size = call.argument;
  }
  write(reply, &call.output);
  if (call.method != nullptr) {
    if (reply.outcome != status::ok) {
      call.method->meter.count_failure(
          reply.outcome == status::cancelled ? asio::error::operation_aborted : code_of(reply));
    }
    count_end(call);
  }
  link::close(call);
  call.timer.cancel();
}

void server_link::retire(served_call& call) noexcept {
  server_->calls.give_back(call.is_counted ? 1U : 0U);
  server_->bytes.give_back(call.bytes_taken);
  counted_calls_ -= call.is_counted ? 1U : 0U;
  pulled_bytes_ -= call.is_held ? call.bytes_taken : 0U;
  call.timer.cancel();
  release(call);
  call.reset();
  pool_.give_back(call);
  if ((is_draining_ || !waiting_for_memory_.empty()) && !has_ended()) [[unlikely]] {
    attempt([this] { run_later(); });
  }
}

// ---- The connection ----

void server_link::interrupt_handlers(asio::cancellation_type type) {
  for (exchange& each : exchanges()) {
    if (worker* const runner = static_cast<served_call&>(each).runner) {
      runner->interrupt(type);
    }
  }
}

void server_link::drain() {
  locked([this] {
    if (!std::exchange(is_draining_, true)) {
      or_end([this] { run_later(); });
      interrupt_handlers(asio::cancellation_type::partial);
    }
  });
}

void server_link::cut_off() noexcept {
  if (!engine().is_abandoned()) {
    const auto held = engine().lock();
    attempt([this] { interrupt_handlers(asio::cancellation_type::terminal); });
    close();
  }
}

bool server_link::write_next() {
  if (!is_draining_ || rules().has_said_goodbye(side::server)) {
    return false;
  }
  write({.what = kind::goodbye});
  goodbye_timer_.set(engine(), goodbye_patience, [this] {
    has_waited_for_goodbye_ = true;
    run_later();
  });
  return true;
}

void server_link::after_run() {
  pull_requests();
  start_handlers();
  if (is_draining_ && exchanges().empty() && !has_output() &&
      (has_waited_for_goodbye_ || rules().has_said_goodbye(side::client))) {
    end({});
  }
}

link::wait server_link::awaited(const progress& seen) const noexcept {
  if (has_output() && !transport().can_write()) {
    return {"the client read none of its replies", seen.has_written};
  }
  wait longest{.has_progressed = seen.has_transferred};
  for (const exchange& each : exchanges()) {
    if (each.out == sending::offered) {
      longest.failure = "the client did not read a reply that was offered to it";
      longest.periods =
          std::max(longest.periods, 1 + (each.output.left() / offered_bytes_per_period));
    } else if (each.in == receiving::wanted && !each.has_offer) {
      longest.failure = "the client sent no more of a request";
    }
  }
  return longest;
}

void server_link::on_unanswered(exchange& each) noexcept {
  if (auto& call = static_cast<served_call&>(each); call.method != nullptr) {
    call.method->meter.count_failure(rpc::error::outcome_unknown);
    count_end(call);
  }
}

void server_link::on_ended() noexcept {
  goodbye_timer_.cancel();
  for (exchange& each : exchanges()) {
    auto& call = static_cast<served_call&>(each);
    call.timer.cancel();
    attempt([&] { give_up(call); });
  }
  start_handlers();
}

}  // namespace rdmasio::detail::calls
