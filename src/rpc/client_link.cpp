#include "rpc/client_link.hpp"

#include <algorithm>
#include <limits>

namespace rdmasio::detail::calls {
namespace {

using std::chrono::milliseconds;

/// How long a cancelled call waits for a silent server to let go of its request's memory.
constexpr milliseconds release_patience{1000};

/// Well below the time for which a server waits after its goodbye.
constexpr milliseconds refresh_interval{100};

std::string escaped(std::span<const std::byte> text) {
  std::string safe;
  for (const std::byte each : text) {
    const auto code = std::to_integer<unsigned>(each);
    const bool is_plain = code >= ' ' && code <= '~' && code != '\\';
    safe += is_plain ? std::string(1, static_cast<char>(code)) : fmt::format("\\x{:02x}", code);
  }
  return safe;
}

client_socket& socket_of(const loan& leased) {
  return *static_cast<client_socket*>(leased.socket());
}

}  // namespace

void call_queue::finish_unsent(outgoing_call& call, diagnostics outcome) noexcept {
  unsent.erase(call);
  complete_with(engine, *std::exchange(call.op, nullptr), std::move(outcome));
  call.reset();
  pool.give_back(call);
}

client_link::client_link(call_queue& calls, loan& socket, std::function<void()> on_change)
    : link(calls.engine, side::client, socket_of(socket).in_use(), socket_of(socket).rules(),
           release_patience),
      calls_(calls),
      socket_(socket_of(socket)),
      loan_(std::move(socket)),
      on_change_(std::move(on_change)) {}

/// The loan then aborts whatever is left.
client_link::~client_link() {
  BOOST_ASSERT(has_ended());
  if (!has_failed()) {
    attempt([this] { socket_.close(); });
  }
}

std::string client_link::step_of(const outgoing_call& call) const {
  return fmt::format("call '{}' at {}", call.method, socket_.address().to_string());
}

// ---- Sending ----

void client_link::on_unsent_changed() noexcept {
  or_end([this] {
    if (calls_.engine.is_in_background()) [[unlikely]] {
      run_later();
      return;
    }
    // The context may have stood still, and a call must not follow the server's goodbye.
    const std::chrono::nanoseconds now = coarse_now();
    if (now - refreshed_ > refresh_interval || (pending_ == 0 && !calls_.engine.in_iteration())) {
      refreshed_ = now;
      transport().refresh();
      read_frames();
    }
    write_frames();
  });
}

bool client_link::write_next() {
  if (!takes_calls()) {
    const bool owes_goodbye = !rules().has_said_goodbye(side::client);
    if (owes_goodbye) {
      write({.what = kind::goodbye});
    }
    return owes_goodbye;
  }
  if (calls_.unsent.empty() || (free_slots_.empty() && slots_ == rules().server().max_calls)) {
    return false;
  }
  outgoing_call& call = calls_.unsent.front();
  if (call.output.left() > rules().server().max_size) [[unlikely]] {
    calls_.finish_unsent(call, {rpc::error::request_too_long,
                                step_of(call),
                                {},
                                fmt::format("{} bytes; the limit is {}", call.output.left(),
                                            rules().server().max_size)});
  } else {
    send(call);
  }
  return true;
}

void client_link::send(outgoing_call& call) {
  std::int64_t time_left = 0;
  if (call.deadline != outgoing_call::time_point::max()) {
    time_left = std::chrono::ceil<milliseconds>(call.deadline - deadline::clock::now()).count();
    if (time_left <= 0) {
      calls_.finish_unsent(call, {rpc::error::not_sent, step_of(call), {}, "its timeout passed"});
      return;
    }
  }
  if (free_slots_.empty()) {
    free_slots_.reserve(std::bit_ceil(slots_ + 1));  // So that giving a slot back cannot fail.
    free_slots_.push_back(static_cast<std::uint16_t>(slots_++));
  }
  open(call, free_slots_.back());
  free_slots_.pop_back();
  calls_.unsent.pop();
  call.link = this;
  ++pending_;
  const std::size_t size = call.output.left();
  write({.what = kind::call,
         .slot = call.slot,
         .may_offer = call.has_callers_destination && can_read_offer(call),
         .size = static_cast<std::uint32_t>(size),
         .argument = std::cmp_greater(time_left, std::numeric_limits<std::uint32_t>::max())
                         ? 0
                         : static_cast<std::uint32_t>(time_left),
         .method = call.method,
         .body_size = size <= rules().server().inline_limit ? size : 0},
        &call.output);
}

// ---- The server's frames ----

void client_link::on_frame(const frame& next, exchange* of, std::span<const std::byte> body) {
  if (next.what == kind::goodbye) {
    run_later();
    on_change_();
    return;
  }
  auto& call = static_cast<outgoing_call&>(*of);
  if (next.what == kind::reply) {
    on_reply(call, next, body);
  } else if (next.what == kind::begin) {
    on_begin(call, next.size);
  } else if (next.what == kind::cancel) {
    stop_input(call);
  } else if (!call.outcome) {
    start_output(call, next.may_offer);
  }
  step(call);
}

void client_link::on_begin(outgoing_call& call, std::size_t size) {
  call.incoming_size = call.result_size = size;
  call.in = receiving::stopped;
  if (call.outcome) {
    return;
  }
  if (call.has_callers_destination && size > call.destination.size()) {
    give_up(call, rpc::error::reply_too_long);
  } else if (!call.has_callers_destination && attempt([&] { call.allocate_destination(); }).code) {
    give_up(call, asio::error::no_memory);
  } else {
    call.in = receiving::wanted;
  }
}

void client_link::on_reply(outgoing_call& call, const frame& reply,
                           std::span<const std::byte> body) {
  const bool has_begun = call.in != receiving::idle;
  close(call);
  free_slots_.push_back(call.slot);
  if (call.outcome || call.in == receiving::done) {
    return;
  }
  if (reply.outcome == status::ok && !has_begun) [[likely]] {
    const bool fits = !call.has_callers_destination || body.size() <= call.destination.size();
    call.result_size = body.size();
    if (fits) {
      keep_result(call, body);
    }
    call.outcome = fits ? error_code() : rpc::error::reply_too_long;
    return;
  }
  call.owned = {};
  call.result_size = reply.outcome == status::too_long ? reply.size : 0;
  if (reply.outcome == status::application) {
    call.detail = escaped(body);
    keep_result(call, body);
  }
  call.outcome = code_of(reply);
}

void client_link::keep_result(outgoing_call& call, std::span<const std::byte> body) {
  if (call.has_callers_destination) {
    call.result_size = asio::buffer_copy(call.destination, asio::buffer(body.data(), body.size()));
  } else {
    call.owned = transport().take(body.size());
  }
}

// ---- Ending calls ----

void client_link::cancel(outgoing_call& call) noexcept {
  or_end([&] {
    if (!call.outcome) {
      call.result_size = 0;
      give_up(call, asio::error::operation_aborted);
      step(call);
    }
    if (!takes_calls()) {
      run_later();
    }
  });
}

void client_link::give_up(outgoing_call& call, error_code why) {
  call.outcome = why;
  call.owes_cancel = call.is_open;
  stop_output(call);
  stop_input(call);
}

void client_link::advance(exchange& each) {
  auto& call = static_cast<outgoing_call&>(each);
  if (!call.outcome && call.in == receiving::done) {
    call.outcome.emplace();
    stop_output(call);
  } else if (!call.outcome && has_ended()) {
    const bool is_own_close = ending().code == asio::error::operation_aborted;
    call.outcome = is_own_close ? ending().code : rpc::error::outcome_unknown;
    call.result_size = 0;
  }
  if (call.op != nullptr && call.outcome && !call.lends_memory()) {
    complete(call);
  }
  if (call.op == nullptr && !call.is_open) {
    release(call);
    call.reset();
    calls_.pool.give_back(call);
  }
}

void client_link::complete(outgoing_call& call) noexcept {
  operation& op = *std::exchange(call.op, nullptr);
  --pending_;
  const error_code code = call.outcome.value_or(error_code());
  if (call.has_callers_destination) {
    static_cast<operation_for<std::size_t>&>(op).results = {call.result_size};
  } else if (!code || code.category() == rpc::application_category()) {
    std::get<0>(static_cast<operation_for<message>&>(op).results) = std::move(call.owned);
  }
  if (call.is_open) {
    call.output.clear();
    call.slice = {};
    call.owned = {};
  }
  if (!code) [[likely]] {
    attempt([&] { calls_.engine.complete(op); });
    return;
  }
  diagnostics cause{code};
  attempt([&] {
    cause.step = step_of(call);
    if (code == rpc::error::outcome_unknown) {
      cause.detail = has_failed() ? ending().message() : "the server closed the connection";
    } else if (code == rpc::error::reply_too_long) {
      const bool is_above_limit = call.result_size > rules().client().max_size;
      cause.detail =
          fmt::format("{} bytes; {} is {}", call.result_size,
                      is_above_limit ? "max_reply_size" : "the destination's size",
                      is_above_limit ? rules().client().max_size : call.destination.size());
    } else if (code.category() == rpc::application_category()) {
      cause.detail = std::move(call.detail);
    }
  });
  complete_with(calls_.engine, op, std::move(cause));
}

// ---- Ending the link ----

link::wait client_link::awaited(const progress& seen) const noexcept {
  const bool is_held = std::ranges::any_of(exchanges(), [](const exchange& each) {
    return each.out == sending::offered && each.is_offer_cancelled;
  });
  return {is_held ? "the server did not let go of the memory of a call that was cancelled" : "",
          seen.has_read || seen.has_transferred};
}

void client_link::after_run() {
  if (!takes_calls() && pending_ == 0) {
    end({});
  }
}

void client_link::on_ended() noexcept { attempt(on_change_); }

}  // namespace rdmasio::detail::calls
