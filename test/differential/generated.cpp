// Random programs that mix strands, a thread pool, every way of running a context, `stop`,
// exceptions, cancelling, blocking calls, and every way of ending.
//
// RDMASIO_DIFFERENTIAL_SEEDS=FIRST-LAST chooses the programs. What a program does depends only on
// its seed, and it notes only what does not depend on timing.
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>

#include "differential/sockets.hpp"
#include "support/backend.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

/// Less than either kind of socket buffers, so that every write completes without a reader.
constexpr std::size_t most_unread = 40'000;
constexpr std::size_t most_bytes = 400'000;

enum class reaction : std::uint8_t { none, stop, raise };

/// How a transfer is made: asynchronously, or by a blocking call in one of three places.
enum class style : std::uint8_t { asynchronous, on_a_thread, between_runs, in_a_handler };

/// Two connected sockets. The first is on an `io_context`, and the second on that too or on a pool.
template <class Socket>
class program {
 public:
  explicit program(unsigned seed) : dice_(seed), text_(pattern(most_bytes, seed)) {
    is_on_pool_ = roll(3) == 0;
    const asio::any_io_executor own = io_->get_executor();
    const asio::any_io_executor other = is_on_pool_ ? pool_.get_executor() : own;
    socket_pair<Socket> pair(*io_, with_strand_or_not(own, ends_[0]),
                             with_strand_or_not(other, ends_[1]));
    ends_[0].socket = std::make_shared<Socket>(std::move(pair.first));
    ends_[1].socket = std::make_shared<Socket>(std::move(pair.second));
  }

  transcript play() {
    for (std::size_t rounds = 5 + roll(20); rounds != 0; --rounds) {
      for (std::size_t steps = 1 + roll(3); steps != 0; --steps) {
        step();
      }
      settle();
    }
    finish();
    transcript all = std::move(general_);
    for (const end& each : ends_) {
      all.insert(all.end(), each.reads.begin(), each.reads.end());
      all.insert(all.end(), each.writes.begin(), each.writes.end());
    }
    return all;
  }

 private:
  /// A socket, and the model that tells which of its operations must complete.
  struct end {
    std::shared_ptr<Socket> socket;
    std::optional<asio::strand<asio::any_io_executor>> strand;
    std::size_t written = 0;
    std::size_t taken = 0;
    std::size_t wanted = 0;  // By a read that waits for the peer.
    std::string buffer;
    bool is_busy = false;  // It has started something in this round.
    bool has_shut_down = false;
    bool has_met_eof = false;  // Asio's TCP socket never completes a further read.
    transcript reads;
    transcript writes;
  };

  std::size_t roll(std::size_t sides) { return dice_() % sides; }
  end& peer_of(const end& self) { return &self == &ends_.front() ? ends_.back() : ends_.front(); }
  [[nodiscard]] bool is_on_io(const end& self) const {
    return &self == &ends_.front() || !is_on_pool_;
  }

  asio::any_io_executor with_strand_or_not(const asio::any_io_executor& executor, end& self) {
    return roll(2) == 0 ? executor : self.strand.emplace(executor);
  }

  /// A handler that notes how it was called in `notes`.
  auto handler(end& self, transcript& notes, std::function<std::string(std::size_t)> describe) {
    const std::size_t dice = roll(6);
    const reaction then = is_on_io(self) && dice < 3 ? static_cast<reaction>(dice) : reaction::none;
    return [this, &self, &notes, then, describe = std::move(describe)](error_code code,
                                                                       std::size_t size) {
      {
        const std::scoped_lock lock(mutex_);
        notes.push_back(line(describe(size), code, size));
        notes.push_back(
            line("on its strand", self.strand && self.strand->running_in_this_thread()));
        notes.push_back(line("after stop", is_on_io(self) && io_->stopped()));
        ++completed_;
      }
      if (then == reaction::stop) {
        io_->stop();
      } else if (then == reaction::raise) {
        throw std::runtime_error("from a handler");
      }
    };
  }

  /// Only a thread of its own can wait for what the context has yet to do.
  style choose_style(bool needs_context) {
    return roll(2) == 0 ? style::asynchronous : static_cast<style>(roll(needs_context ? 2 : 4));
  }

  /// Makes the blocking `call(error_code&)`, and has `then` run as the socket's handler would.
  template <class Call, class Handler>
  void block(end& self, style how, Call call, Handler then) {
    const auto job = [call, then, executor = self.socket->get_executor()] {
      error_code code;
      const std::size_t size = call(code);
      asio::post(executor, asio::append(then, code, size));
    };
    if (how == style::on_a_thread) {
      threads_.emplace_back(job);
    } else if (how == style::in_a_handler) {
      asio::post(self.socket->get_executor(), job);
    } else {
      job();
    }
  }

  void step() {
    end& self = ends_.at(roll(2));
    const std::size_t choice = roll(40);
    if (!self.socket || self.is_busy) {
      return;
    }
    if (choice < 16) {
      write(self);
    } else if (choice < 33) {
      read(self);
    } else if (choice < 36) {
      give_up_read(self);
      self.socket->cancel();
    } else if (choice < 37) {
      shut_down(self);
    } else if (choice < 38) {
      close(self);
    } else {
      std::this_thread::sleep_for(choice == 38 ? 1ms : 35ms);  // The context stands still.
    }
  }

  void write(end& self) {
    end& peer = peer_of(self);
    const std::size_t size = std::max(peer.wanted, 1 + roll(roll(4) == 0 ? 20'000 : 100));
    if (!peer.socket || self.has_shut_down || self.written + size - peer.taken > most_unread ||
        self.written + size > text_.size()) {
      return;
    }
    const auto bytes =
        asio::buffer(asio::buffer(text_) + std::exchange(self.written, self.written + size), size);
    self.is_busy = true;
    ++expected_;
    if (peer.wanted != 0) {
      peer.taken += std::exchange(peer.wanted, 0);
      peer.is_busy = true;
      ++expected_;
    }
    const auto then = handler(self, self.writes, [](std::size_t) { return "write"; });
    if (const style how = choose_style(false); how == style::asynchronous) {
      asio::async_write(*self.socket, bytes, then);
    } else {
      const auto call = [&socket = *self.socket, bytes](error_code& code) {
        return asio::write(socket, bytes, code);
      };
      block(self, how, call, then);
    }
  }

  /// It either finds all its bytes written already, or none.
  void read(end& self) {
    if (self.wanted != 0 || self.has_met_eof) {
      return;
    }
    const end& peer = peer_of(self);
    const std::size_t unread = peer.written - self.taken;
    const std::size_t size = 1 + roll(unread != 0 ? unread : 100);
    const std::size_t from = self.taken;
    self.buffer.assign(size, '\0');
    if (unread == 0 && peer.socket && !peer.has_shut_down) {
      self.wanted = size;
    } else {
      self.taken += unread != 0 ? size : 0;
      self.has_met_eof = unread == 0;
      self.is_busy = true;
      ++expected_;
    }
    const auto then = handler(self, self.reads, [this, &self, from](std::size_t count) {
      const bool is_right = self.buffer.compare(0, count, text_, from, count) == 0;
      return is_right ? "read" : "read wrong bytes";
    });
    const style how = self.wanted != 0 ? style::asynchronous : choose_style(peer.is_busy);
    if (how == style::asynchronous) {
      asio::async_read(*self.socket, asio::buffer(self.buffer), then);
    } else {
      const auto call = [&socket = *self.socket, &self](error_code& code) {
        return asio::read(socket, asio::buffer(self.buffer), code);
      };
      block(self, how, call, then);
    }
  }

  /// For a waiting read that is about to fail.
  void give_up_read(end& self) {
    if (std::exchange(self.wanted, 0) != 0) {
      self.is_busy = true;
      ++expected_;
    }
  }

  /// For the peer of a socket that is about to stop sending.
  void end_reading(end& self) {
    self.has_met_eof |= self.wanted != 0;
    give_up_read(self);
  }

  void shut_down(end& self) {
    // Once both have, TCP's connection is over, and a further shutdown fails.
    if (!self.has_shut_down && peer_of(self).socket) {
      self.has_shut_down = true;
      end_reading(peer_of(self));
      self.socket->shutdown(Socket::shutdown_send);
    }
  }

  /// Only with nothing unread, which would make TCP reset the connection.
  void close(end& self) {
    end& peer = peer_of(self);
    if (self.taken != peer.written || peer.is_busy) {
      return;
    }
    give_up_read(self);
    end_reading(peer);
    if (roll(2) == 0) {
      self.socket->close();
    }
    self.socket.reset();
  }

  [[nodiscard]] bool is_settled() {
    const std::scoped_lock lock(mutex_);
    return completed_ >= expected_;
  }

  /// Runs the context in one of its ways, until every operation that can complete has.
  void settle() {
    const bool has_waiting_read = ends_[0].wanted != 0 || (ends_[1].wanted != 0 && !is_on_pool_);
    const std::size_t way = roll(has_waiting_read ? 4 : 5);
    std::size_t exceptions = 0;
    while (!is_settled()) {
      io_->restart();
      try {
        run_once(way);
      } catch (const std::runtime_error&) {
        ++exceptions;
      }
    }
    threads_.clear();
    general_.push_back(line("exceptions", exceptions));
    if (roll(4) == 0) {
      io_->restart();
      io_->run_for(has_waiting_read ? 2ms : 1h);
      general_.push_back(line("out of work", io_->stopped() ? 1U : 0U));
    }
    ends_[0].is_busy = ends_[1].is_busy = false;
  }

  void run_once(std::size_t way) {
    switch (way) {
      case 0:
        io_->poll();
        break;
      case 1:
        io_->poll_one();
        break;
      case 2:
        io_->run_one_for(1ms);
        break;
      case 3:
        io_->run_for(1ms);
        break;
      default:
        io_->run();
    }
  }

  /// Destroys the `io_context`, while a handler may own the first socket.
  void finish() {
    end& first = ends_.front();
    end& second = ends_.back();
    while (first.socket && first.taken != second.written) {
      read(first);
      settle();
    }
    if (first.socket && roll(2) == 0) {
      const auto timer = std::make_shared<asio::steady_timer>(*io_, 1h);
      timer->async_wait([this, timer, owned = first.socket](error_code /*never*/) {
        general_.emplace_back("the timer's handler ran");
      });
    }
    first.socket.reset();
    first.strand.reset();
    if (!is_on_pool_) {
      second.socket.reset();
      second.strand.reset();
    }
    const std::size_t completed_before = expected_;
    const bool waits = is_on_pool_ && std::exchange(second.wanted, 0) != 0;
    io_.reset();
    if (second.socket) {
      expected_ += waits ? 1U : 0U;
      while (!is_settled()) {
        std::this_thread::yield();
      }
    }
    if (second.socket && !waits && !second.has_met_eof) {
      std::string rest;
      const auto both = [](error_code code, std::size_t count) { return std::pair(code, count); };
      const auto [ending, size] =
          asio::async_read(*second.socket, asio::dynamic_buffer(rest), asio::use_future(both))
              .get();
      const bool is_right = rest == text_.substr(second.taken, first.written - second.taken);
      general_.push_back(line(is_right ? "the rest" : "a wrong rest", ending, size));
    }
    second.socket.reset();
    pool_.join();
    general_.push_back(line("handlers at the end", completed_ - completed_before));
  }

  std::mt19937 dice_;
  const std::string text_;
  bool is_on_pool_ = false;
  asio::thread_pool pool_{2};
  std::unique_ptr<asio::io_context> io_ = std::make_unique<asio::io_context>();
  std::array<end, 2> ends_;
  std::vector<std::jthread> threads_;

  std::mutex mutex_;
  std::size_t expected_ = 0;
  std::size_t completed_ = 0;
  transcript general_;
};

BOOST_FIXTURE_TEST_CASE(generated_programs_see_the_same_as_with_tcp, clean_slate) {
  const char* const setting = std::getenv("RDMASIO_DIFFERENTIAL_SEEDS");
  const char* const usual = backend::is_simulated() ? "0-19" : "0-9";
  const std::string seeds = setting != nullptr ? setting : usual;
  const auto last = static_cast<unsigned>(std::stoul(seeds.substr(seeds.find('-') + 1)));
  for (auto seed = static_cast<unsigned>(std::stoul(seeds)); seed <= last; ++seed) {
    BOOST_TEST_INFO_SCOPE("RDMASIO_DIFFERENTIAL_SEEDS=" << seed);
    restart_watchdog();
    const transcript over_tcp = program<tcp_socket>(seed).play();
    expect_same(over_tcp, program<stream>(seed).play());
    socket_kind<any_stream>::over = seed % 2 == 0 ? scheme::rdma : scheme::tcp;
    expect_same(over_tcp, program<any_stream>(seed).play());
  }
}

}  // namespace
}  // namespace rdmasio::test
