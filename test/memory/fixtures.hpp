#pragma once

#include <rdmasio/buffer_pool.hpp>

#include "support/link.hpp"

namespace rdmasio::test {

inline constexpr std::size_t mebibyte = 1 << 20;

inline protection_domain domain_at(asio::io_context& io, const endpoint& where) {
  cm_id id(io);
  id.bind(where);
  return id.device().default_domain();
}

struct with_domain : with_context {
  protection_domain domain = domain_at(io, site::here().local);
};

/// The outcome of an operation that yields memory.
struct pending_memory : outcome {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the base's would drop the memory
  auto handler() {
    return [this](error_code result, memory_slice made) {
      memory = std::move(made);
      outcome::handler()(result);
    };
  }

  error_code wait(asio::io_context& io) const {
    run_until(io, [this] { return calls != 0; });
    return code;
  }

  /// Whether it has not completed, after all that is ready has run.
  bool is_waiting(asio::io_context& io) const {
    io.restart();
    io.poll();
    return calls == 0;
  }

  memory_slice memory;
};

inline memory_slice acquire(asio::io_context& io, buffer_pool& pool, const protection_domain& in) {
  pending_memory result;
  pool.async_acquire(in, result.handler());
  BOOST_REQUIRE(is(result.wait(io), {}));
  return result.memory;
}

/// All that the pool gives without waiting.
inline std::vector<memory_slice> drain(buffer_pool& pool, const protection_domain& in) {
  std::vector<memory_slice> taken;
  for (memory_slice next; (next = pool.try_acquire(in)).size() != 0;) {
    taken.push_back(std::move(next));
  }
  return taken;
}

/// Sends `memory` from the client, and returns what the server receives.
inline std::string sent_over(asio::io_context& io, link& ends, const memory_slice& memory) {
  std::string arrived;
  ends.client.post_send(memory);
  run(io, [](connection& server, std::string& text) -> task {
    const received message = co_await server.async_receive();
    text = text_of(message.data());
  }(ends.server, arrived));
  BOOST_TEST(is(wait_for(io, ends.client.async_flush()), {}));
  return arrived;
}

}  // namespace rdmasio::test
