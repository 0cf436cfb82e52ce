// What every test file includes. It is precompiled.
#pragma once

#include <boost/asio.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/test/unit_test.hpp>
#include <chrono>
#include <cstddef>
#include <functional>
#include <rdmasio/rdmasio.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace rdmasio::test {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using task = asio::awaitable<void>;

/// Awaits the error code too, instead of throwing it.
inline constexpr asio::as_tuple_t<asio::deferred_t> checked{asio::deferred};

/// Launches a deferred operation, and yields only its error code.
template <class Operation>
asio::awaitable<error_code> code_of(Operation operation) {
  auto results = co_await std::move(operation)(checked);
  co_return std::get<0>(results);
}

/// What a synchronous call throws; nothing, if it returns.
diagnostics failure_of(const std::function<void()>& call);

/// Compares by value, and prints both messages if they differ.
boost::test_tools::predicate_result is(const error_code& actual, const error_code& expected);

boost::test_tools::predicate_result mentions(const diagnostics& failure, std::string_view words);

std::string text_of(asio::const_buffer bytes);

/// Without the zeros that InfiniBand and RoCE pad private data with.
std::string unpadded(asio::const_buffer bytes);

/// Bytes that differ by position and by `seed`.
std::string pattern(std::size_t size, unsigned seed = 0);

/// Copies `bytes` to the start of `memory`, and returns the slice that holds them.
memory_slice put(const memory_slice& memory, std::string_view bytes);

/// Runs the context until it has no work, and throws what the task threw.
void run(asio::io_context& io, task work);

/// Starts a task whose exception comes out of `run()`.
void spawn(asio::io_context& io, task work);

/// Keeps the context running until `condition` holds. The watchdog bounds the wait.
void run_until(asio::io_context& io, const std::function<bool()>& condition);
task until(std::function<bool()> condition);

/// A handler that remembers how it was called.
struct outcome {
  auto handler() {
    return [this](error_code result, auto&&... /*values*/) {
      code = result;
      ++calls;
    };
  }

  error_code code;
  int calls = 0;
};

/// Launches a deferred operation, runs the context until it completes, and returns its error code.
template <class Operation>
error_code wait_for(asio::io_context& io, Operation operation) {
  outcome result;
  std::move(operation)(result.handler());
  run_until(io, [&result] { return result.calls != 0; });
  return result.code;
}

}  // namespace rdmasio::test
