// Random conversations between two protocol ends. RDMASIO_SEED=<n> replays one.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <random>
#include <string>

#include "stream/model.hpp"

namespace rdmasio::test {
namespace {

constexpr std::uint64_t seed_count = 1000;

/// The first seeds are long conversations in single bytes, one for each style of wire.
constexpr std::uint64_t long_seeds = 4;

/// The standard's distributions differ between libraries, and a seed must replay everywhere.
class dice {
 public:
  explicit dice(std::uint64_t seed) : engine_(seed) {}

  std::size_t between(std::size_t least, std::size_t most) {
    return least + (engine_() % (most - least + 1));
  }
  std::size_t one_of(std::initializer_list<std::size_t> values) {
    return std::data(values)[between(0, values.size() - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

std::byte byte_at(std::uint64_t position, std::uint32_t key) {
  return static_cast<std::byte>(((position + key) * 0x9E3779B97F4A7C15U) >> 56U);
}

enum class step : std::uint8_t { write, read, resize, post, deliver, poll, release, ping, finish };
constexpr std::size_t step_count = 9;

/// What an application does once it has written everything.
enum class ending : std::uint8_t { close, half_close, await_eof };

struct plan {
  plan(dice& random, wire_style style, bool is_long, std::uint32_t key) {
    const std::size_t least_window = style.is_extended ? detail::credit_window::least_window : 1;
    shape = {.send_size = random.between(1, random.one_of({4, 64, 700})),
             .buffer_size = random.between(1, random.one_of({4, 32, 700})),
             .window = static_cast<std::uint16_t>(
                 random.one_of({least_window, random.between(least_window, 12), 240, 32767})),
             .address = std::uint64_t{key} << 40U,
             .key = key};
    total = random.between(0, random.one_of({0, 10, 3000}));
    largest_write = random.one_of({1, 9, 1000});
    largest_read = random.one_of({1, 9, 1000});
    queue_depth = random.one_of({1, 4, 118});
    inline_size = random.one_of({0, 4, 64});
    pings = style.is_extended ? random.one_of({0, 3, 40}) : 0;
    resizes = random.one_of({0, 4, 30});
    may_recall = style.is_extended;
    last = static_cast<ending>(random.between(0, 2));
    drops_input_after = random.between(0, 9) == 0 ? random.between(0, 300) : SIZE_MAX;
    // A rare step is a slow device, a late reader or a busy loop.
    for (std::size_t each = 0; each < step_count; ++each) {
      steps.insert(steps.end(), is_long ? 1 : random.one_of({1, 8, 8, 40}),
                   static_cast<step>(each));
    }
    if (is_long) {
      shape.send_size = 1;
      resizes = 0;
      total = 70'000;
      last = ending::half_close;
      drops_input_after = SIZE_MAX;
    }
  }

  end_shape shape;
  std::size_t total;
  std::size_t largest_write;
  std::size_t largest_read;
  std::size_t queue_depth;
  std::size_t inline_size;
  std::size_t pings;
  std::size_t resizes;
  bool may_recall;
  std::size_t drops_input_after;
  ending last;
  std::vector<step> steps;
};

/// An application on a `model_end`.
class party {
 public:
  party(const plan& own, const plan& other, wire_style style, dice& random)
      : end(own.shape, other.shape.hello(style.is_extended), style),
        plan_(own),
        peer_key_(other.shape.key),
        random_(random) {}

  step choose() { return plan_.steps[random_.between(0, plan_.steps.size() - 1)]; }

  bool take(step next, party& peer) {
    switch (next) {
      case step::write:
        return write();
      case step::read:
        return read(peer);
      case step::resize:
        return resize();
      case step::post:
        return post();
      case step::deliver:
        return end.deliver(peer.end);
      case step::poll:
        return end.poll();
      case step::release:
        return end.release();
      case step::ping:
        return ping();
      case step::finish:
        return finish();
    }
    return false;
  }

  /// For when the wire is quiet: nothing that is to be given back waits for an application.
  void check_shrunk() {
    const detail::control_protocol& control = end.protocol.control();
    if (control.is_ending() || end.protocol.input_has_ended()) {
      return;
    }
    require(!wants_first_buffers_ || !end.exposes_grown_memory(), "recalled buffers come back");
    require(!wants_first_ring_ || end.resize_send_ring(0), "a send ring can shrink");
    wants_first_ring_ = false;
  }

  bool has_closed = false;
  std::uint64_t written = 0;
  std::uint64_t consumed = 0;
  std::optional<std::uint64_t> kept_at_close;  ///< What it had, and had not dropped, on saying so.
  model_end end;

 private:
  [[nodiscard]] bool has_more() const {
    return !has_closed && written < plan_.total && end.protocol.accepts_writes();
  }

  bool write() {
    if (!has_more() || end.protocol.writable() == 0) {
      return false;
    }
    scratch_.resize(std::min(random_.between(1, plan_.largest_write), plan_.total - written));
    for (std::size_t i = 0; i < scratch_.size(); ++i) {
      scratch_[i] = byte_at(written + i, plan_.shape.key);
    }
    written += end.protocol.write(boost::asio::buffer(scratch_));
    return true;
  }

  bool read(const party& peer) {
    if (drops_input_) {
      return false;
    }
    if (consumed >= plan_.drops_input_after) {
      drop_input();
      return true;
    }
    scratch_.resize(random_.between(1, plan_.largest_read));
    const std::size_t count = end.protocol.read(boost::asio::buffer(scratch_));
    for (std::size_t i = 0; i < count; ++i) {
      require(scratch_[i] == byte_at(consumed++, peer_key_), "bytes out equal bytes in");
    }
    require(!is_at_eof() || consumed == peer.written, "end-of-file comes after the last byte");
    return count != 0;
  }

  bool resize() {
    if (wants_first_ring_) {
      wants_first_ring_ = !end.resize_send_ring(0);
      return !wants_first_ring_;
    }
    if (resizes_ == plan_.resizes) {
      return false;
    }
    ++resizes_;
    const bool grows = random_.between(0, 1) == 0;
    if (plan_.may_recall && random_.between(0, 1) == 0) {
      end.resize_receive_buffers(grows ? 2 * (plan_.shape.buffer_size + random_.between(1, 900))
                                       : 0);
      wants_first_buffers_ = !grows;
    } else if (grows) {
      ring_size_ = std::max(ring_size_, plan_.shape.send_size) + random_.between(1, 900);
      require(end.resize_send_ring(ring_size_), "a send ring can grow");
    } else {
      wants_first_ring_ = std::exchange(ring_size_, 0) != 0;
    }
    return true;
  }

  bool post() {
    const bool posted = end.post(plan_.queue_depth, plan_.inline_size);
    if (!kept_at_close && end.protocol.control().has_sent_close()) {
      kept_at_close = drops_input_ ? consumed : end.bytes_arrived;
    }
    return posted;
  }

  bool ping() {
    if (pings_ == plan_.pings) {
      return false;
    }
    ++pings_;
    end.protocol.control().request_ping();
    return true;
  }

  bool finish() {
    if (has_closed || has_more()) {
      return false;
    }
    if (plan_.last == ending::half_close && !std::exchange(has_shut_down_, true)) {
      end.protocol.shut_down_output();
    } else if (plan_.last == ending::close || is_at_eof()) {
      has_closed = true;
      drop_input();
      end.protocol.control().begin_close();
    } else {
      return false;
    }
    return true;
  }

  void drop_input() {
    drops_input_ = true;
    end.protocol.drop_input();
  }

  [[nodiscard]] bool is_at_eof() const {
    return end.protocol.input_has_ended() && end.protocol.readable() == 0;
  }

  const plan& plan_;
  std::uint32_t peer_key_;
  dice& random_;
  std::vector<std::byte> scratch_;
  std::size_t pings_ = 0;
  std::size_t resizes_ = 0;
  std::size_t ring_size_ = 0;
  bool wants_first_ring_ = false;
  bool wants_first_buffers_ = false;
  bool has_shut_down_ = false;
  bool drops_input_ = false;
};

struct tally {
  std::size_t wrapped = 0;
  std::size_t returns = 0;
  std::size_t delivered = 0;
  std::size_t undelivered = 0;
};

/// Takes every step from `first` to `last` on both sides, and returns how many did something.
std::size_t sweep(party& one, party& other, step first, step last) {
  std::size_t count = 0;
  for (auto each = static_cast<unsigned>(first); each <= static_cast<unsigned>(last); ++each) {
    count += one.take(static_cast<step>(each), other) ? 1U : 0U;
    count += other.take(static_cast<step>(each), one) ? 1U : 0U;
  }
  return count;
}

void talk(party& one, party& other, dice& random, std::size_t most_steps) {
  for (std::size_t done = 0, idle = 0; done < most_steps;) {
    const bool is_one = random.between(0, 1) == 0;
    party& self = is_one ? one : other;
    if (self.take(self.choose(), is_one ? other : one)) {
      idle = 0;
      ++done;
    } else if (++idle % 16 == 0 && sweep(one, other, step::write, step::finish) == 0) {
      return;
    }
    if (random.between(0, 299) == 0) {
      for (std::size_t rounds = 0; sweep(one, other, step::post, step::release) != 0; ++rounds) {
        require(rounds < 100'000, "the wire goes quiet while the applications do nothing");
      }
      one.check_shrunk();
      other.check_shrunk();
    }
  }
  require(false, "the conversation ends");
}

void judge(party& self, const party& peer, wire_style style, tally& seen) {
  const detail::control_protocol& control = self.end.protocol.control();
  require(self.has_closed && self.end.is_quiet(), "nobody waits for ever");
  seen.returns += self.end.returns;
  seen.wrapped += self.end.data_words > UINT16_MAX ? 1U : 0U;
  if (!style.is_extended) {
    require(control.has_sent_close() || control.peer_has_closed(), "somebody disconnects");
    return;
  }
  require(control.is_over(), "both sides close");
  require(control.peer_has_all() == (peer.kept_at_close == self.written), "the verdict is true");
  ++(control.peer_has_all() ? seen.delivered : seen.undelivered);
}

void converse(std::uint64_t seed, tally& seen) {
  dice random(seed);
  const wire_style style{.is_extended = seed % 2 == 0, .is_iwarp = seed % 4 < 2};
  const plan first(random, style, seed < long_seeds, 1);
  plan second(random, style, seed < long_seeds, 2);
  if (first.last == ending::await_eof && second.last == ending::await_eof) {
    second.last = ending::half_close;
  }
  party one(first, second, style, random);
  party other(second, first, style, random);
  talk(one, other, random, 100 * (first.total + second.total + 200));
  judge(one, other, style, seen);
  judge(other, one, style, seen);
}

bool passes(std::uint64_t seed, tally& seen) {
  try {
    converse(seed, seen);
    return true;
  } catch (const std::exception& failure) {
    BOOST_ERROR("RDMASIO_SEED=" << seed << " breaks: " << failure.what());
    return false;
  }
}

}  // namespace

BOOST_AUTO_TEST_CASE(random_conversations_keep_every_rule) {
  tally seen;
  if (const char* const chosen = std::getenv("RDMASIO_SEED")) {
    BOOST_TEST(passes(std::stoull(chosen), seen));
    return;
  }
  for (std::uint64_t seed = 0; seed < seed_count; ++seed) {
    BOOST_REQUIRE(passes(seed, seen));
  }
  BOOST_TEST(seen.wrapped == 2 * long_seeds);
  BOOST_TEST(seen.returns > seed_count / 10);
  BOOST_TEST(seen.delivered > seed_count / 10);
  BOOST_TEST(seen.undelivered > seed_count / 10);
}

}  // namespace rdmasio::test
