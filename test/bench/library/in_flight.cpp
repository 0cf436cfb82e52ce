// The most bytes that a sender has in flight, on the simulated fabric and with default options.
//
//   bench_in_flight stream|channel|batches STEPS
//
// In each step the fabric holds every request until neither end can do more, and then delivers them
// all, so two steps are a round trip. That lets the windows grow. Then the sender pauses until all
// is delivered, and goes on while the fabric holds everything. It prints the bytes posted
// meanwhile.
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <chrono>
#include <iostream>
#include <rdmasio/rdmasio.hpp>
#include <string>
#include <thread>
#include <vector>

#include "core/helper_pool.hpp"
#include "fabric/fabric.hpp"
#include "harness/command_line.hpp"
#include "library/running.hpp"

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using task = asio::awaitable<void>;

class pause_switch {
 public:
  explicit pause_switch(asio::io_context& io) : timer_(io, asio::steady_timer::time_point::min()) {}

  void begin() { timer_.expires_at(asio::steady_timer::time_point::max()); }
  void end() { timer_.expires_at(asio::steady_timer::time_point::min()); }

  task wait() {
    if (timer_.expiry() == asio::steady_timer::time_point::max()) {
      co_await timer_.async_wait(asio::as_tuple(asio::deferred));
    }
  }

 private:
  asio::steady_timer timer_;
};

task keep_sending(stream& link, pause_switch& paused) {
  const std::vector<std::byte> bytes(block_size);
  for (;;) {
    co_await paused.wait();
    co_await asio::async_write(link, asio::buffer(bytes), asio::deferred);
  }
}

task keep_receiving(stream& link) {
  std::vector<std::byte> bytes(block_size);
  for (;;) {
    co_await asio::async_read(link, asio::buffer(bytes), asio::deferred);
  }
}

task keep_sending(channel& link, pause_switch& paused) {
  const std::vector<std::byte> bytes(block_size);
  for (;;) {
    co_await paused.wait();
    co_await link.async_send(asio::buffer(bytes));
  }
}

task keep_receiving(channel& link) {
  std::vector<std::byte> bytes(block_size);
  for (;;) {
    co_await link.async_receive(asio::buffer(bytes));
  }
}

task keep_writing_batches(channel& link, pause_switch& paused) {
  const remote_buffer target = remote_buffer::decode((co_await link.async_receive()).data());
  const memory_region memory = link.domain().allocate(batch_size);
  std::vector<piece> pieces;
  for (std::size_t page = 0; page < pages_per_batch; ++page) {
    const std::size_t offset = page_offset({}, page);
    pieces.push_back({memory.slice(offset, page_length), target.slice(offset, page_length)});
  }
  for (;;) {
    co_await paused.wait();
    co_await link.async_write_batch(pieces, asio::deferred);
  }
}

task keep_granting(channel& link) {
  const memory_region memory = link.domain().allocate(batch_size);
  const memory_window window = link.grant(memory, remote_access::write);
  const auto description = window.remote().encode();
  co_await link.async_send(asio::buffer(description));
  co_await link.async_wait_disconnect();
}

// A window grows by a registration on a helper thread, whose result is one more handler.
void settle(asio::io_context& io) {
  do {
    while (!detail::helpers_are_idle()) {
      std::this_thread::sleep_for(20us);
    }
  } while (io.poll() != 0);
}

template <class Link>
void run_in_lockstep(std::size_t steps, task (*send)(Link&, pause_switch&),
                     task (*receive)(Link&)) {
  asio::io_context io(1);
  // The background thread would do some of a step's work at a time of its own.
  configure(io, {.waiting = wait_mode::event, .background_progress = false});
  Link sender(io);
  Link receiver(io);
  typename Link::acceptor listener(io, make_endpoint("192.0.2.1:7471"));
  listener.async_accept(receiver, asio::detached);
  sender.async_connect(listener.local_endpoint(), asio::detached);
  io.run();
  io.restart();

  pause_switch paused(io);
  asio::co_spawn(io, send(sender, paused), rethrow);
  asio::co_spawn(io, receive(receiver), rethrow);
  for (std::size_t step = 0; step < steps; ++step) {
    fabric::hold_data_path();
    settle(io);
    fabric::release_data_path();
  }
  paused.begin();
  settle(io);
  const std::uint64_t before = sender.counters().bytes_sent;
  fabric::hold_data_path();
  paused.end();
  settle(io);
  std::cout << sender.counters().bytes_sent - before << '\n';
  sender.abort();
  receiver.abort();
}

void run(std::span<char* const> arguments) {
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  if (words.size() != 2) {
    throw std::invalid_argument("arguments: stream|channel|batches STEPS");
  }
  const std::size_t steps = std::stoul(words[1]);
  if (words[0] == "stream") {
    run_in_lockstep<stream>(steps, keep_sending, keep_receiving);
  } else if (words[0] == "channel") {
    run_in_lockstep<channel>(steps, keep_sending, keep_receiving);
  } else if (words[0] == "batches") {
    run_in_lockstep<channel>(steps, keep_writing_batches, keep_granting);
  } else {
    throw std::invalid_argument("there is no sender called " + words[0]);
  }
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::run);
}
