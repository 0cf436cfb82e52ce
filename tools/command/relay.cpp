#include "relay.hpp"

#include <boost/asio/post.hpp>
#include <vector>

namespace rdmasio::command {
namespace {

constexpr std::size_t buffer_size = std::size_t{64} * 1024;

/// A server often says why before it hangs up. This long, that can still get through.
constexpr std::chrono::milliseconds last_words{250};

struct progress {
  int directions_left = 2;
  std::exception_ptr failure;
};

task copy(relay_end& from, relay_end& to, progress& shared) {
  std::vector<std::byte> bytes(buffer_size);
  while (const std::size_t size = co_await from.read_some(asio::buffer(bytes))) {
    co_await to.write(asio::buffer(bytes, size));
  }
  // TCP reports a reset once. If a write has taken it, the read saw a clean end: let that report.
  co_await asio::post(co_await asio::this_coro::executor, use_awaitable);
  if (shared.failure) co_return;

  co_await to.end_output();
  if (--shared.directions_left == 0) {
    to.stop_watching();
  } else {
    co_await from.watch();
  }
}

task serve_direction(relay_end& from, relay_end& to, progress& shared) {
  try {
    co_await copy(from, to, shared);
    co_return;
  } catch (const std::exception&) {
    if (!shared.failure) shared.failure = std::current_exception();
  }
  co_await pause_for(last_words);
  std::rethrow_exception(shared.failure);
}

}  // namespace

task relay(relay_end& one, relay_end& other) {
  progress shared;
  co_await both(serve_direction(one, other, shared), serve_direction(other, one, shared));
  co_await both(one.close(), other.close());
}

}  // namespace rdmasio::command
