// Properties of the wire format and its rules, which do no I/O.
#include "rpc/protocol.hpp"

#include <deque>
#include <map>
#include <random>

#include "support/test.hpp"

namespace rdmasio::test {
namespace {

using namespace detail::calls;

constexpr hello of_client{.max_size = 3 * largest_part};
constexpr hello of_server{side::server, 2, 3 * largest_part, 8};

/// A frame of any kind, whose numbers lie at and around the limits.
frame any_frame(std::mt19937& dice) {
  static constexpr std::array<std::uint32_t, 6> sizes{
      0, 8, largest_part, largest_part + 8, 2 * largest_part, (3 * largest_part) + 1};
  frame made{.what = static_cast<kind>(dice() % (dice() % 500 == 0 ? 9 : 8)),
             .slot = static_cast<std::uint16_t>(dice() % 3),
             .may_offer = dice() % 2 == 0,
             .size = sizes.at(dice() % sizes.size()),
             .argument = static_cast<std::uint32_t>(dice() % 2),
             .body_size = sizes.at(dice() % 3)};
  if (made.what == kind::call) {
    made.method = "method";
  } else if (made.what == kind::reply && dice() % 4 == 0) {
    made.outcome = static_cast<status>(dice() % 7);
  }
  return made;
}

/// One end, which sends any frame that its own view of the connection allows.
struct end {
  bool try_send(const frame& next) {
    protocol trial = rules;
    try {
      if (!trial.on_frame(own, next)) {
        return false;
      }
    } catch (const diagnosed_error&) {
      return false;
    }
    rules = trial;
    in_flight.push_back(next);
    return true;
  }

  side own;
  protocol rules{of_client, of_server};
  std::deque<frame> in_flight{};
};

class conversation {
 public:
  void step(std::mt19937& dice) {
    const std::size_t from = dice() % 2;
    if (dice() % 12 == 0) {
      deliver(from);
    } else if (const frame next = any_frame(dice); next.what != kind::reply || dice() % 4 == 0) {
      send(from, next);
    }
  }

  /// The client answers the offers, and the server then refuses whatever is open.
  void finish() {
    for (const kind what : {kind::taken, kind::reply}) {
      deliver_all();
      for (std::uint16_t slot = 0; slot < of_server.max_calls; ++slot) {
        send(what == kind::taken ? 0 : 1,
             {.what = what, .slot = slot, .outcome = status::cancelled});
      }
    }
    deliver_all();
    BOOST_TEST_REQUIRE(missing_.empty(), "a call was left without its reply");
  }

  std::map<std::pair<std::size_t, kind>, std::size_t> delivered;
  std::size_t ignored = 0;
  std::size_t large_successes = 0;

 private:
  void send(std::size_t from, const frame& next) {
    if (ends_.at(from).try_send(next) && next.what == kind::call) {
      BOOST_TEST_REQUIRE(missing_.emplace(next.slot, std::nullopt).second, "a slot is used twice");
    }
  }

  void deliver_all() {
    for (const std::size_t from : {0U, 1U}) {
      while (!ends_.at(from).in_flight.empty()) {
        deliver(from);
      }
    }
  }

  void deliver(std::size_t from) {
    end& sender = ends_.at(from);
    if (sender.in_flight.empty()) {
      return;
    }
    const frame next = sender.in_flight.front();
    sender.in_flight.pop_front();
    ignored += ends_.at(1 - from).rules.on_frame(sender.own, next) ? 0U : 1U;
    ++delivered[{from, next.what}];
    if (sender.own == side::server && next.what != kind::goodbye) {
      follow_reply(next);
    }
  }

  void follow_reply(const frame& next) {
    std::optional<std::size_t>& missing = missing_.at(next.slot);
    if (next.what == kind::begin) {
      missing = next.size;
    } else if (next.what == kind::data) {
      BOOST_TEST_REQUIRE(next.body_size <= missing.value_or(0));
      missing = missing.value_or(0) - next.body_size;
    } else if (next.what == kind::offer) {
      missing = 0;
    } else if (next.what == kind::reply) {
      BOOST_TEST_REQUIRE((next.outcome != status::ok || missing.value_or(0) == 0));
      large_successes += next.outcome == status::ok && missing ? 1U : 0U;
      missing_.erase(next.slot);
    }
  }

  std::array<end, 2> ends_{end{side::client}, end{side::server}};

  /// For each call that the client has open, the bytes still to come of a reply that has begun.
  std::map<std::uint16_t, std::optional<std::size_t>> missing_;
};

BOOST_AUTO_TEST_SUITE(rpc_protocol)

BOOST_AUTO_TEST_CASE(what_one_end_may_send_the_other_accepts_however_frames_cross) {
  std::map<std::pair<std::size_t, kind>, std::size_t> kinds;
  std::size_t ignored = 0;
  std::size_t large_successes = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    std::mt19937 dice(seed);
    conversation both;
    for (int step = 0; step < 5000; ++step) {
      both.step(dice);
    }
    both.finish();
    kinds.merge(both.delivered);
    ignored += both.ignored;
    large_successes += both.large_successes;
  }
  BOOST_TEST(kinds.size() == 14U, "the client has six kinds of frame, and the server eight");
  BOOST_TEST((ignored != 0 && large_successes != 0));
}

BOOST_AUTO_TEST_CASE(a_frame_is_read_as_it_was_written_and_at_no_other_length) {
  const auto fields = [](const frame& of) {
    return std::tuple(of.what, of.slot, of.outcome, of.may_offer, of.size, of.argument, of.method,
                      of.body_size);
  };
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 dice(seed);
    const std::string name = pattern(1 + (dice() % longest_method), seed);
    frame written = any_frame(dice);
    written.method = written.what == kind::call ? name : std::string_view();
    written.slot = static_cast<std::uint16_t>(dice());
    written.size = static_cast<std::uint32_t>(dice());
    written.argument = static_cast<std::uint32_t>(dice());
    prefix_bytes prefix{};
    const std::size_t prefix_size = encode(written, prefix);
    std::vector<std::byte> bytes(prefix.data(), prefix.data() + prefix_size);
    bytes.resize(prefix_size + written.body_size);
    BOOST_TEST_REQUIRE((prefix_size % 8 == 0 && fields(decode(bytes)) == fields(written)));
    bytes.resize(dice() % 2 == 0 ? bytes.size() + 1 : dice() % bytes.size());
    BOOST_TEST_REQUIRE(is(failure_of([&] { decode(bytes); }).code, error::protocol_error));
  }
}

BOOST_AUTO_TEST_CASE(an_offer_must_cover_exactly_what_was_announced) {
  const auto offer_of = [](const std::vector<std::uint64_t>& sizes) {
    std::vector<std::byte> body;
    for (const std::uint64_t size : sizes) {
      std::ranges::copy(remote_buffer{4096, size, 1}.encode(), std::back_inserter(body));
    }
    return failure_of([&] { decode_ranges(body, 10); }).code;
  };
  BOOST_TEST(is(offer_of({10}), {}));
  BOOST_TEST(is(offer_of({1, 2, 3, 4}), {}));
  for (const std::vector<std::uint64_t>& wrong : std::vector<std::vector<std::uint64_t>>{
           {}, {9}, {11}, {10, 0}, {2, 2, 2, 2, 2}, {11, UINT64_MAX}}) {
    BOOST_TEST(is(offer_of(wrong), error::protocol_error));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
