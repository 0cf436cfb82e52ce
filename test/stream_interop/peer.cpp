// One end of a stream, which follows the steps on its command line and prints each that is done.
// stock_peer.py is its counterpart. In each direction, byte number n is n modulo PERIOD.
//
//   send=N, expect=N  writes N bytes; reads and checks N bytes
//   trickle=N         writes N bytes, each alone, and prints how many requests the device got
//   eof, reset        the next read must fail so
//   shutdown, close   `shutdown_send`; `async_close`, which must succeed
//   wait              waits for SIGUSR1
//
// After the last step it drops the stream, and runs until the context has no work.

#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <stdexcept>

#include "common.hpp"

namespace {

using task = asio::awaitable<void>;

class byte_sequence {
 public:
  explicit byte_sequence(unsigned period) : period_(period) {}

  std::string next(std::size_t size) {
    std::string bytes(size, '\0');
    for (char& each : bytes) {
      each = static_cast<char>(value_);
      value_ = value_ + 1 == period_ ? 0 : value_ + 1;
    }
    return bytes;
  }

 private:
  unsigned period_;
  unsigned value_ = 0;
};

class peer {
 public:
  peer(const asio::any_io_executor& executor, unsigned period)
      : stream_(executor), go_on_(executor, SIGUSR1), outgoing_(period), incoming_(period) {}

  task play(bool listens, std::string address, std::vector<std::string> steps) {
    co_await open(listens, rdmasio::make_endpoint(address));
    std::cout << "connected\n";
    for (const std::string& step : steps) {
      co_await take(step);
      std::cout << "done " << step << '\n';
    }
  }

 private:
  task open(bool listens, rdmasio::endpoint where) {
    if (!listens) {
      co_await stream_.async_connect(where);
      co_return;
    }
    rdmasio::stream::acceptor acceptor(stream_.get_executor(), where);
    sample::announce(where);
    stream_ = rdmasio::stream(co_await acceptor.async_next_request());
    co_await stream_.async_accept();
  }

  task take(std::string_view step) {
    const std::string_view verb = step.substr(0, step.find('='));
    const unsigned size = sample::positive_number(step.substr(step.find('=') + 1)).value_or(0);
    if (verb == "send" && size != 0) return send(size);
    if (verb == "expect" && size != 0) return expect(size);
    if (verb == "trickle" && size != 0) return trickle(size);
    if (step == "eof") return expect_end(asio::error::eof);
    if (step == "reset") return expect_end(asio::error::connection_reset);
    if (step == "shutdown") return shut_down();
    if (step == "close") return stream_.async_close(asio::use_awaitable);
    if (step == "wait") return wait();
    throw std::invalid_argument("there is no step " + std::string(step));
  }

  task send(std::size_t size) {
    const std::string bytes = outgoing_.next(size);
    co_await asio::async_write(stream_, asio::buffer(bytes), asio::use_awaitable);
  }

  task expect(std::size_t size) {
    std::string bytes(size, '\0');
    co_await asio::async_read(stream_, asio::buffer(bytes), asio::use_awaitable);
    if (bytes != incoming_.next(size)) throw std::runtime_error("the wrong bytes arrived");
  }

  task trickle(std::size_t size) {
    asio::steady_timer pause(stream_.get_executor());  // Writes that come back to back are merged.
    for (std::size_t i = 0; i < size; ++i) {
      co_await send(1);
      pause.expires_after(std::chrono::microseconds(100));
      co_await pause.async_wait(asio::use_awaitable);
    }
    std::cout << "writes: " << stream_.counters().writes << '\n';
  }

  task expect_end(rdmasio::error_code expected) {
    char byte = 0;
    rdmasio::error_code ec;
    co_await stream_.async_read_some(asio::buffer(&byte, 1),
                                     asio::redirect_error(asio::use_awaitable, ec));
    if (ec != expected) {
      throw std::runtime_error("a read gave \"" + ec.message() + "\" for " + expected.message());
    }
  }

  task shut_down() {
    stream_.shutdown(rdmasio::stream::shutdown_send);
    co_return;
  }

  task wait() { co_await go_on_.async_wait(asio::use_awaitable); }

  rdmasio::stream stream_;
  asio::signal_set go_on_;
  byte_sequence outgoing_;
  byte_sequence incoming_;
};

task play(unsigned period, bool listens, std::string address, std::vector<std::string> steps) {
  peer self(co_await asio::this_coro::executor, period);
  co_await self.play(listens, std::move(address), std::move(steps));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto period = words.size() < 3 ? std::nullopt : sample::positive_number(words[0]);
  if (!period || (words[1] != "listen" && words[1] != "connect")) {
    return sample::usage("stream_peer PERIOD listen|connect ADDRESS STEP...");
  }
  asio::io_context io;
  asio::co_spawn(io,
                 play(*period, words[1] == "listen", words[2], {words.begin() + 3, words.end()}),
                 [](const std::exception_ptr& failure) {
                   if (failure) std::rethrow_exception(failure);
                 });
  return sample::run(io);
}
