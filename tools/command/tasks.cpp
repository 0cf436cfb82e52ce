#include "tasks.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include "exit.hpp"
#include "output.hpp"
#include "stop_signals.hpp"

namespace rdmasio::command {
namespace {

task side_by_side(task one, task other, bool needs_both) {
  const auto executor = co_await asio::this_coro::executor;
  const auto cancellation_after = [needs_both](const std::exception_ptr& failure) {
    return failure || !needs_both ? asio::cancellation_type::terminal
                                  : asio::cancellation_type::none;
  };
  const auto [order, of_one, of_other] =
      co_await asio::experimental::make_parallel_group(
          asio::co_spawn(executor, std::move(one), asio::deferred),
          asio::co_spawn(executor, std::move(other), asio::deferred))
          .async_wait(cancellation_after, use_awaitable);
  const std::exception_ptr& first = order[0] == 0 ? of_one : of_other;
  const std::exception_ptr& second = order[0] == 0 ? of_other : of_one;
  if (first) std::rethrow_exception(first);
  if (second && needs_both) std::rethrow_exception(second);
}

task fail_after(clock::duration limit, std::string step) {
  co_await pause_for(limit);
  const std::chrono::duration<double> seconds = limit;
  throw diagnosed_error({asio::error::timed_out, std::move(step), "",
                         fmt::format("no answer within {} s", seconds.count())});
}

}  // namespace

void ending::throw_failure() const {
  if (failure) std::rethrow_exception(failure);
}

void ending::throw_failure_or_signal() const {
  throw_failure();
  if (signal != 0) throw stopped_by_signal(signal);
}

ending run(task work) {
  ending result;
  asio::io_context io(1);
  stop_signals signals(io.get_executor());
  asio::co_spawn(io, signals.wait(), [&](const std::exception_ptr& /*none*/) {
    result.signal = stop_signal();
    io.stop();
  });
  asio::co_spawn(io, std::move(work), [&](std::exception_ptr failure) {
    result.failure = std::move(failure);
    io.stop();
  });
  io.run();
  return result;
}

void spawn(const asio::any_io_executor& executor, task work, std::string subject) {
  asio::co_spawn(executor, std::move(work),
                 [subject = std::move(subject)](const std::exception_ptr& failure) {
                   if (failure) note("{}: {}", subject, message_of(failure));
                 });
}

task both(task one, task other) { return side_by_side(std::move(one), std::move(other), true); }

task either(task one, task other) { return side_by_side(std::move(one), std::move(other), false); }

task pause_for(clock::duration time) {
  asio::steady_timer timer(co_await asio::this_coro::executor, time);
  co_await timer.async_wait(use_awaitable);
}

task wait_for_ever() {
  asio::steady_timer timer(co_await asio::this_coro::executor, clock::time_point::max());
  co_await timer.async_wait(use_awaitable);
}

task within(clock::duration limit, std::string step, task work) {
  return either(std::move(work), fail_after(limit, std::move(step)));
}

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& caught) {
    return caught.what();
  }
}

void turn_away(connection_request& request, std::string_view reason) {
  note("refused {}: {}", request.remote_endpoint().to_string(), reason);
  error_code client_has_left;
  request.reject(asio::buffer(reason), client_has_left);
}

}  // namespace rdmasio::command
