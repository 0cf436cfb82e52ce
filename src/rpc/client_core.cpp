#include "rpc/client_core.hpp"

#include <limits>
#include <rdmasio/detail/saturate.hpp>

#include "core/timeout_expiry.hpp"
#include "service/address_use.hpp"

namespace rdmasio::detail::calls {

std::shared_ptr<client_core> client_core::make(const asio::any_io_executor& executor,
                                               const address_list& servers,
                                               const rpc::client_options& options) {
  if (options.max_reply_size > std::numeric_limits<std::uint32_t>::max() ||
      options.unreachable_timeout.count() <= 0) {
    fail(error::invalid_option, "make an rpc::client", {},
         "max_reply_size must be below 4 GiB, and unreachable_timeout above zero");
  }
  check_addresses(servers, purpose::connect, true);
  static_cast<void>(client_socket(executor, options));  // Validates the options now.
  const std::shared_ptr<io_engine> engine = io_engine::of(executor);
  auto held = engine->lock();
  const auto made =
      std::make_shared<client_core>(engine, servers.to_string(), options.unreachable_timeout);
  held.unlock();
  // The client asks for one connection at a time, and keeps the time of each call itself.
  made->pool_ = std::make_shared<connection_pool_core>(
      executor, servers,
      connection_pool_limits{.max_size = std::numeric_limits<std::size_t>::max(),
                             .checkout_timeout = std::chrono::milliseconds::max(),
                             .connect_timeout = options.connect_timeout,
                             .first_backoff = options.first_backoff,
                             .longest_backoff = options.longest_backoff},
      [executor, options] { return std::make_shared<client_socket>(executor, options); },
      [weak = std::weak_ptr(made)](const diagnostics& failure) {
        if (const auto self = weak.lock()) {
          const auto guard = self->engine_->lock();
          self->connect_failure_ = failure.message();
        }
      });
  const auto guard = engine->lock();
  engine->register_object(*made);
  return made;
}

client_core::client_core(std::shared_ptr<io_engine> engine, std::string servers,
                         std::chrono::milliseconds unreachable_timeout)
    : engine_(std::move(engine)),
      servers_(std::move(servers)),
      unreachable_timeout_(saturate(unreachable_timeout)),
      calls_(*engine_) {}

// ---- Starting and cancelling ----

void client_core::start(operation& op, const call_arguments& arguments) {
  engine_->start(op, *this, [&] {
    if (arguments.method.empty() || arguments.method.size() > longest_method) [[unlikely]] {
      fail(error::invalid_option, "call a method", {},
           fmt::format("its name has {} bytes; it must have 1 to {}", arguments.method.size(),
                       longest_method));
    }
    enqueue(op, arguments);
  });
}

void client_core::start_connect(operation& op) {
  engine_->start(op, *this, [&] { current_ != nullptr ? engine_->complete(op) : enqueue(op, {}); });
}

void client_core::enqueue(operation& op, const call_arguments& arguments) {
  constexpr std::string_view step = "call a method";
  if (is_closed_) [[unlikely]] {
    fail(asio::error::operation_aborted, step);
  }
  outgoing_call& call = calls_.pool.take();
  try {
    call.method = arguments.method;
    call.output.assign(arguments.request, step);
    if (arguments.destination != nullptr) {
      check_destination(*arguments.destination, step);
      call.use_destination(*arguments.destination);
    }
  } catch (...) {
    call.reset();
    calls_.pool.give_back(call);
    throw;
  }
  if (arguments.time_limit) {
    call.deadline = deadline::clock::now() + *arguments.time_limit;
  }
  call.op = &op;
  calls_.unsent.push(call);
  if (current_ != nullptr) [[likely]] {
    current_->on_unsent_changed();
  } else {
    call.unreachable_since = deadline::clock::now();
    wait_for_link();
  }
}

void client_core::cancel(operation& op, asio::cancellation_type type) {
  auto& call = static_cast<outgoing_call&>(*op.entry);
  if (call.link != nullptr) {
    if (type != asio::cancellation_type::total) {
      call.link->cancel(call);
    }
    return;
  }
  diagnostics cause{asio::error::operation_aborted};
  if (is_timeout_expiring() && !call.is_connect()) {
    cause.code = rpc::error::not_sent;
    attempt([&] {
      cause.step = step_of(call);
      cause.detail = "its timeout passed while it waited for " + awaited_by(call);
    });
  }
  calls_.finish_unsent(call, std::move(cause));
  current_ != nullptr ? current_->on_unsent_changed() : stop_needless_checkout();
}

std::string client_core::step_of(const outgoing_call& call) const {
  if (call.is_connect()) {
    return step_for(purpose::connect, servers_);
  }
  const client_link* const link = call.link != nullptr ? call.link : current_;
  return fmt::format("call '{}' at {}", call.method,
                     link != nullptr ? link->socket().address().to_string() : servers_);
}

std::string client_core::awaited_by(const outgoing_call& call) const {
  if (call.link != nullptr) {
    return "the reply";
  }
  if (current_ != nullptr) {
    return "the server to take the calls before it";
  }
  return connect_failure_.empty() ? "a connection" : "a connection; " + connect_failure_;
}

diagnostics client_core::explain_wait(const operation& op) const {
  const auto& call = static_cast<const outgoing_call&>(*op.entry);
  return {.step = step_of(call), .detail = awaited_by(call)};
}

void client_core::fail_unsent(outgoing_call& call, const diagnostics& cause) noexcept {
  const bool keeps_code = call.is_connect() || cause.code == asio::error::operation_aborted;
  diagnostics outcome{keeps_code ? cause.code : rpc::error::not_sent};
  attempt([&] {
    outcome.step = step_of(call);
    outcome.detail = cause.detail.empty() && !keeps_code ? cause.code.message() : cause.detail;
  });
  calls_.finish_unsent(call, std::move(outcome));
}

void client_core::fail_all_unsent(const diagnostics& cause) noexcept {
  while (!calls_.unsent.empty()) {
    fail_unsent(calls_.unsent.front(), cause);
  }
}

// ---- Getting a link ----

void client_core::own_operation::run(operation& erased, disposition how) {
  auto& op = static_cast<own_operation&>(erased);
  const std::shared_ptr<client_core> alive = op.self;
  if (how == disposition::discard) {
    op.self.reset();
  } else {
    (alive.get()->*op.handler)();
  }
}

void client_core::on_link_change() {
  if (current_ != nullptr && !current_->takes_calls()) {
    current_ = nullptr;
    const auto now = deadline::clock::now();
    for (outgoing_call& each : calls_.unsent) {
      each.unreachable_since = now;
    }
    unreachable_timer_.cancel();
  }
  wait_for_link();
}

void client_core::wait_for_link() {
  if (is_closed_) {
    return;
  }
  const diagnostics shortage = attempt([this] {
    wake();
    if (current_ == nullptr && !calls_.unsent.empty() && !unreachable_timer_.is_set()) {
      on_unreachable_timeout();
    }
  });
  if (shortage.code && current_ == nullptr) {
    fail_all_unsent(shortage);
  }
}

void client_core::wake() {
  if (!waking_.self) {
    waking_.self = shared_from_this();
    waking_.owner = this;
    engine_->hold_work();
    engine_->complete(waking_);
  }
}

void client_core::on_wake() {
  std::list<client_link> ended;
  auto held = engine_->lock();
  waking_.self.reset();
  for (auto next = links_.begin(); next != links_.end();) {
    if (const auto each = next++; each->has_ended()) {
      ended.splice(ended.end(), links_, each);
    }
  }
  const bool checks_out = current_ == nullptr && !calls_.unsent.empty() && !checkout_.self;
  if (checks_out) {
    checkout_.self = shared_from_this();
    checkout_.outcome.clear();
    checkout_.cause.reset();
  }
  held.unlock();
  ended.clear();  // First, so that the pool knows how the last connection has fared.
  if (checks_out) {
    const bool has_started = pool_->checkout(checkout_, checked_out_);
    held.lock();
    has_started ? stop_needless_checkout() : checkout_.self.reset();
  }
}

void client_core::stop_needless_checkout() {
  if (calls_.unsent.empty() && checkout_.owner != nullptr) {
    checkout_.owner->cancel(checkout_, asio::cancellation_type::total);
  }
}

void client_core::on_checkout() {
  loan socket = std::move(checked_out_);
  const auto held = engine_->lock();
  checkout_.self.reset();
  diagnostics failure = attempt([&] {
    if (checkout_.outcome) {
      throw diagnosed_error(checkout_.cause ? *checkout_.cause : diagnostics{checkout_.outcome});
    }
    if (!is_closed_) {
      current_ = &links_.emplace_back(calls_, socket, [this] { on_link_change(); });
    }
  });
  if (current_ != nullptr) {
    connect_failure_.clear();
    unreachable_timer_.cancel();
    calls_.unsent.for_each([this](outgoing_call& each) {
      if (each.is_connect()) {
        calls_.finish_unsent(each, {});
      }
    });
  } else if (failure.code == asio::error::operation_aborted) {
    wait_for_link();  // For the calls that have come since it was cancelled.
  } else {
    fail_all_unsent(failure);
  }
}

/// Fails the calls whose time is up, and sets the timer for the next.
void client_core::on_unreachable_timeout() {
  const auto now = deadline::clock::now();
  diagnostics cause{asio::error::timed_out};
  while (!calls_.unsent.empty()) {
    outgoing_call& first = calls_.unsent.front();
    const auto left = first.unreachable_since + unreachable_timeout_ - now;
    if (left.count() > 0) {
      unreachable_timer_.set(*engine_, std::chrono::ceil<std::chrono::milliseconds>(left),
                             [this] { on_unreachable_timeout(); });
      return;
    }
    attempt([&] {
      cause.detail = "unreachable_timeout passed while it waited for " + awaited_by(first);
    });
    fail_unsent(first, cause);
  }
  stop_needless_checkout();
}

// ---- Ending ----

void client_core::shut_down() {
  is_closed_ = true;
  unreachable_timer_.cancel();
  fail_all_unsent({asio::error::operation_aborted});
  for (client_link& each : links_) {
    each.end({asio::error::operation_aborted});
  }
}

void client_core::close() noexcept {
  std::list<client_link> ended;
  {
    const auto held = engine_->lock();
    registered_object::unlink();
    shut_down();
    ended.swap(links_);
  }
  attempt([this] { pool_->close(); });
}

}  // namespace rdmasio::detail::calls
