#include "support/test.hpp"

#include <algorithm>
#include <cstring>
#include <exception>

namespace rdmasio::test {

diagnostics failure_of(const std::function<void()>& call) {
  try {
    call();
    return {};
  } catch (const diagnosed_error& failure) {
    return failure.diagnostics();
  }
}

boost::test_tools::predicate_result is(const error_code& actual, const error_code& expected) {
  boost::test_tools::predicate_result result(actual == expected);
  result.message() << "got \"" << actual.message() << "\" for \"" << expected.message() << '"';
  return result;
}

boost::test_tools::predicate_result mentions(const diagnostics& failure, std::string_view words) {
  boost::test_tools::predicate_result result(failure.message().find(words) != std::string::npos);
  result.message() << '"' << failure << "\" lacks \"" << words << '"';
  return result;
}

std::string text_of(asio::const_buffer bytes) {
  return {static_cast<const char*>(bytes.data()), bytes.size()};
}

std::string unpadded(asio::const_buffer bytes) {
  std::string text = text_of(bytes);
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

std::string pattern(std::size_t size, unsigned seed) {
  // Eight letters at a step, as this runs unoptimised in emulated guests.
  std::string bytes(size + 8, '\0');
  char* const start = bytes.data();
  std::uint64_t state = seed + 1;
  for (std::size_t done = 0; done < size; done += 8) {
    state = (state * 6364136223846793005U) + 1442695040888963407U;
    const std::uint64_t letters =
        ((state ^ (state >> 36U)) & 0x0F0F0F0F0F0F0F0FU) + 0x6161616161616161U;
    std::memcpy(start + done, &letters, 8);
  }
  bytes.resize(size);
  return bytes;
}

memory_slice put(const memory_slice& memory, std::string_view bytes) {
  memory_slice used = memory.slice(0, bytes.size());
  asio::buffer_copy(used.buffer(), asio::buffer(bytes));
  return used;
}

void spawn(asio::io_context& io, task work) {
  asio::co_spawn(io, std::move(work), [](const std::exception_ptr& failure) {
    if (failure) {
      std::rethrow_exception(failure);
    }
  });
}

void run(asio::io_context& io, task work) {
  bool finished = false;
  spawn(io, [](task inner, bool& done) -> task {
    co_await std::move(inner);
    done = true;
  }(std::move(work), finished));
  io.restart();
  io.run();
  BOOST_REQUIRE_MESSAGE(finished, "the context ran out of work before the task ended");
}

void run_until(asio::io_context& io, const std::function<bool()>& condition) {
  const auto work = asio::make_work_guard(io);
  io.restart();
  while (!condition()) {
    io.run_one_for(2ms);
  }
}

task until(std::function<bool()> condition) {
  asio::steady_timer timer(co_await asio::this_coro::executor);
  while (!condition()) {
    timer.expires_after(1ms);
    co_await timer.async_wait(asio::deferred);
  }
}

}  // namespace rdmasio::test
