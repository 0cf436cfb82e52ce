// The protocol's logic without I/O: its format, its checks, and two ends under seeded schedules.
#include <deque>
#include <random>

#include "channel/channel_protocol.hpp"
#include "support/test.hpp"

namespace rdmasio::test {
namespace {

using namespace std::string_literals;
using detail::channel_hello;
using detail::channel_protocol;
using detail::control_frame;
using detail::frame_header;
using detail::frame_kind;
using detail::record;

constexpr channel_hello usual{
    .frames = 12, .max_message_size = 100'000, .eager_limit = 1000, .budget = 4096};

std::string bytes_of(const control_frame& frame) {
  return text_of(asio::buffer(&frame, frame.size()));
}
std::string bytes_of(const frame_header& header) {
  return text_of(asio::buffer(&header, sizeof header));
}

std::string records(std::span<const std::string> messages) {
  std::string body;
  for (const std::string& each : messages) {
    body.resize((body.size() + 7) / 8 * 8);
    const boost::endian::big_uint32_t length(static_cast<std::uint32_t>(each.size()));
    body += text_of(asio::buffer(&length, sizeof length)) + each;
  }
  return body;
}

std::string record_of(std::size_t size) { return records(std::array{pattern(size)}); }

std::string frame(frame_kind kind, std::uint32_t argument, const std::string& body = {}) {
  return bytes_of(frame_header{kind, 0, usual.frames, usual.budget, argument}) + body;
}

std::string pull(std::uint32_t number, std::uint32_t length, std::uint64_t address = 0) {
  const detail::pull_body body{length, 1, {}, address, 7};
  return frame(frame_kind::pull, number, text_of(asio::buffer(&body, sizeof body)));
}

channel_protocol::arrival deliver(channel_protocol& to, std::string& bytes) {
  return to.on_frame(std::as_writable_bytes(std::span(bytes)), false);
}

/// Whether the last of `frames`, and no other, is refused with these words.
boost::test_tools::predicate_result refuses(
    std::vector<std::string> frames, std::string_view words,
    const std::function<void(channel_protocol&)>& before_last = nullptr) {
  channel_protocol end(usual, usual);
  std::ranges::for_each(frames.begin(), frames.end() - 1, [&](auto& each) { deliver(end, each); });
  if (before_last) {
    before_last(end);
  }
  const diagnostics failure = failure_of([&] { deliver(end, frames.back()); });
  return failure.code == error::protocol_error ? mentions(failure, words)
                                               : is(failure.code, error::protocol_error);
}

BOOST_AUTO_TEST_SUITE(wire_format)

BOOST_AUTO_TEST_CASE(version_1_has_these_bytes) {
  channel_hello hello = usual;
  hello.application_size = 3;
  BOOST_TEST(text_of(asio::buffer(hello.encode())) ==
             "\0\0ch\x01\x03\x0C\x0C\0\x01\x86\xA0\0\0\x03\xE8"s);
  channel_protocol end(usual, usual);
  BOOST_TEST(bytes_of(end.messages(2)) == "\x01\0\0\x0C\0\0\x10\0\0\0\0\x02"s);
  BOOST_TEST(bytes_of(end.offer(0x010203)) == "\x02\0\0\x0C\0\0\x10\0\0\x01\x02\x03"s);
  BOOST_TEST(bytes_of(end.withdraw()) == "\x06\0\0\x0C\0\0\x10\0\0\0\0\0"s);
  BOOST_TEST(bytes_of(end.pull(9, remote_buffer{0x1122, 9, 0x33})) ==
             "\x03\0\0\x0C\0\0\x10\0\0\0\0\0"
             "\0\0\0\x09\x01\0\0\0\0\0\0\0\0\0\x11\x22\0\0\0\x33"s);
  end.control().begin_close();
  end.control().count_arrived();
  end.control().note_dropped();
  BOOST_TEST(bytes_of(end.next_control_message(true).value_or(control_frame())) ==
             "\x09\0\0\x0C\0\0\x10\0\0\x01\0\x01"s);
}

BOOST_AUTO_TEST_CASE(each_field_of_the_hello_is_checked) {
  const auto objection_with = [](std::size_t offset, std::uint8_t value) {
    auto bytes = usual.encode();
    bytes.at(offset) = std::byte{value};
    return diagnostics{error::protocol_error, {}, {}, channel_hello::validate(asio::buffer(bytes))};
  };
  BOOST_TEST(objection_with(4, 2).detail.empty(), "a later version falls back");
  BOOST_TEST(!channel_hello::validate(asio::buffer(usual.encode(), 15)).empty());
  BOOST_TEST(mentions(objection_with(2, 'x'), "the other is not"));
  BOOST_TEST(mentions(objection_with(4, 0), "version 1"));
  BOOST_TEST(mentions(objection_with(5, 1), "shorter than it says"));
  BOOST_TEST(mentions(objection_with(6, 2), "out of range"));
  BOOST_TEST(mentions(objection_with(7, 10), "out of range"));
  BOOST_TEST(mentions(objection_with(7, 255), "out of range"));
  BOOST_TEST(mentions(objection_with(12, 0xFF), "out of range"));
}

BOOST_AUTO_TEST_CASE(each_field_of_a_header_is_checked) {
  const std::string credit = frame(frame_kind::credit, 0);
  const auto limits = [](std::uint16_t frames, std::uint32_t budget) {
    return bytes_of(frame_header{frame_kind::credit, 0, frames, budget, 0});
  };
  BOOST_TEST(refuses({credit.substr(1)}, "too short"));
  BOOST_TEST(refuses({frame(frame_kind::fragment, 0, pattern(1005))}, "too long"));
  BOOST_TEST(refuses({frame(frame_kind{10}, 0)}, "unknown kind"));
  BOOST_TEST(refuses({credit + "x"}, "wrong length"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 0)}, "wrong length"));
  BOOST_TEST(refuses({limits(11, 4096)}, "credit limit went backwards"));
  BOOST_TEST(refuses({limits(12, 4095)}, "budget went backwards"));
  BOOST_TEST(refuses({limits(12, 4097)}, "beyond what it had announced"));
  BOOST_TEST(refuses(std::vector(13, credit), "beyond its credit limit"));
  BOOST_TEST(refuses(std::vector(2, frame(frame_kind::close, 0)), "closed twice"));
  BOOST_TEST(refuses({frame(frame_kind::close, 0), frame(frame_kind::offer, 1)}, "had closed"));
}

BOOST_AUTO_TEST_CASE(each_length_of_a_message_is_checked) {
  const std::string full = frame(frame_kind::messages, 1, record_of(1000));
  BOOST_TEST(refuses({frame(frame_kind::messages, 2, record_of(4))}, "fewer messages"));
  BOOST_TEST(refuses({frame(frame_kind::messages, UINT32_MAX, record_of(4))}, "fewer messages"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 0, record_of(4))}, "do not add up"));
  BOOST_TEST(refuses({full.substr(0, 500)}, "do not add up"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 1, "\xFF\xFF\xFF\xFF")}, "above the agreed"));
  BOOST_TEST(refuses(std::vector(4, full), "beyond its budget"));
  BOOST_TEST(refuses({frame(frame_kind::offer, 0)}, "an empty message"));
  BOOST_TEST(refuses({frame(frame_kind::offer, 100'001)}, "above max_message_size"));
}

BOOST_AUTO_TEST_CASE(each_step_of_a_large_message_is_checked) {
  const std::string offer = frame(frame_kind::offer, 5000);
  const auto pulls = [](std::optional<remote_buffer> window) {
    return [window](channel_protocol& end) { end.pull(10, window); };
  };
  const auto offers = [](channel_protocol& end) { end.offer(5000); };
  const std::string_view unasked = "not asked for";
  BOOST_TEST(refuses({offer, offer}, "before it had finished"));
  BOOST_TEST(refuses({offer, frame(frame_kind::messages, 1, record_of(1))}, "had finished"));
  BOOST_TEST(refuses({offer, frame(frame_kind::fragment, 0, "x")}, unasked));
  BOOST_TEST(refuses({offer, frame(frame_kind::fragment, 0, pattern(11))}, unasked, pulls({})));
  BOOST_TEST(refuses({offer, frame(frame_kind::written, 10)}, unasked, pulls({})));
  BOOST_TEST(
      refuses({offer, frame(frame_kind::fragment, 0, "x")}, unasked, pulls(remote_buffer())));
  BOOST_TEST(refuses({offer, frame(frame_kind::written, 11)}, unasked, pulls(remote_buffer())));
  BOOST_TEST(refuses({frame(frame_kind::withdraw, 0)}, "had not offered"));
  BOOST_TEST(refuses({pull(1, 10)}, "never offered"));
  BOOST_TEST(refuses({pull(1, 10) + "x"}, "malformed pull", offers));
  BOOST_TEST(refuses({pull(1, 5001)}, "more than there is", offers));
  BOOST_TEST(refuses({pull(1, 10, UINT64_MAX - 5)}, "more than there is", offers));
  BOOST_TEST(refuses({pull(1, 10)}, "out of turn", [&](channel_protocol& end) {
    offers(end);
    std::string first = pull(1, 10);
    deliver(end, first);
  }));
}

BOOST_AUTO_TEST_SUITE_END()

/// One end with an application that sends, receives, gives up and closes at random. Each of its
/// steps returns whether it could be taken.
class model_end {
 public:
  model_end(const channel_hello& own, const channel_hello& peer, std::mt19937& random)
      : protocol(own, peer), random_(random), budget_(own.budget) {
    for (std::size_t left = pick(0, 60); left != 0; --left) {
      const std::size_t largest = pick(0, 4) == 0 ? 6000 : protocol.eager_limit();
      unsent_.push_back(pattern(pick(0, largest), static_cast<unsigned>(random_())));
    }
  }

  bool take_frame(model_end& peer) {
    if (peer.wire_.empty()) {
      return false;
    }
    std::string bytes = std::move(peer.wire_.front());
    peer.wire_.pop_front();
    const auto [kind, argument, body] = deliver(protocol, bytes);
    if (kind == frame_kind::messages) {
      const std::byte* next = body.data();
      for (std::uint32_t i = 0; i < argument;
           ++i, next += record::stride(record::length_at(next))) {
        arrived_.push_back({text_of({next + record::prefix_size, record::length_at(next)})});
      }
    } else if (kind == frame_kind::offer) {
      arrived_.push_back({{}, argument});
    } else if (kind == frame_kind::fragment) {
      arrived_.back().bytes += text_of({body.data(), body.size()});
    } else if (kind == frame_kind::written) {
      arrived_.back().bytes += std::exchange(peer.through_window_, {});
    } else if (kind == frame_kind::withdraw) {
      peer.through_window_.clear();
      arrived_.back().is_withdrawn = true;
    }
    std::size_t held = 0;
    for (const entry& each : arrived_) {
      held += detail::message_overhead + (each.offered == 0 ? each.bytes.size() : 0);
    }
    BOOST_REQUIRE(held <= budget_);
    return true;
  }

  bool send() {
    if (unsent_.empty() || !protocol.may_send()) {
      return false;
    }
    return unsent_.front().size() > protocol.eager_limit() ? send_large() : send_eagerly();
  }

  bool receive() {
    if (arrived_.empty()) {
      return false;
    }
    entry& first = arrived_.front();
    if (first.bytes.size() < first.offered && !first.is_withdrawn) {
      if (!protocol.can_pull() || !protocol.may_send()) {
        return false;
      }
      const auto length = static_cast<std::uint32_t>(pick(1, first.offered - first.bytes.size()));
      const bool has_window = pick(0, 1) == 0;
      wire_.push_back(bytes_of(
          protocol.pull(length, has_window ? std::optional(remote_buffer()) : std::nullopt)));
      return true;
    }
    protocol.release(first.offered == 0 ? first.bytes.size() : 0);
    if (!first.is_withdrawn) {
      received.push_back(std::move(first.bytes));
    }
    arrived_.pop_front();
    return true;
  }

  bool keep_up() {
    std::optional<control_frame> due = protocol.next_control_message(unsent_.empty());
    due = due ? due : protocol.next_credit_update();
    if (due) {
      wire_.push_back(bytes_of(*due));
    }
    return due.has_value();
  }

  [[nodiscard]] bool has_sent_all() const { return unsent_.empty(); }

  channel_protocol protocol;
  std::vector<std::string> sent;
  std::vector<std::string> received;

 private:
  struct entry {
    std::string bytes;
    std::size_t offered = 0;
    bool is_withdrawn = false;
  };

  std::size_t pick(std::size_t least, std::size_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  void finish_first() {
    sent.push_back(std::move(unsent_.front()));
    unsent_.pop_front();
  }

  bool send_eagerly() {
    const std::size_t first = sent.size();
    std::size_t end = sizeof(frame_header);
    while (!unsent_.empty() && unsent_.front().size() <= protocol.eager_limit() &&
           protocol.has_budget_for(unsent_.front().size()) &&
           end + record::prefix_size + unsent_.front().size() <= protocol.frame_size()) {
      protocol.charge(unsent_.front().size());
      end += record::stride(unsent_.front().size());
      finish_first();
    }
    const auto batch = std::span(sent).subspan(first);
    if (!batch.empty()) {
      wire_.push_back(bytes_of(protocol.messages(static_cast<std::uint32_t>(batch.size()))) +
                      records(batch));
    }
    return !batch.empty();
  }

  bool send_large() {
    const std::string& text = unsent_.front();
    const std::optional<channel_protocol::request> asked = protocol.asked();
    if (!protocol.is_offering()) {
      if (!protocol.has_budget_for(0)) {
        return false;
      }
      offset_ = 0;
      wire_.push_back(bytes_of(protocol.offer(static_cast<std::uint32_t>(text.size()))));
    } else if (pick(0, 60) == 0) {
      wire_.push_back(bytes_of(protocol.withdraw()));
      unsent_.pop_front();
      return true;
    } else if (!asked) {
      return false;
    } else if (asked->window) {
      protocol.write(asked->length);
      through_window_ = text.substr(std::exchange(offset_, offset_ + asked->length), asked->length);
      wire_.push_back(bytes_of(protocol.written()));
    } else {
      const std::size_t size =
          std::min<std::size_t>(asked->length, protocol.frame_size() - sizeof(frame_header));
      wire_.push_back(bytes_of(protocol.fragment(static_cast<std::uint32_t>(size))) +
                      text.substr(std::exchange(offset_, offset_ + size), size));
    }
    if (!protocol.is_offering()) {
      finish_first();
    }
    return true;
  }

  std::mt19937& random_;
  std::size_t budget_;
  std::deque<std::string> unsent_;
  std::deque<std::string> wire_;
  std::deque<entry> arrived_;
  std::string through_window_;
  std::size_t offset_ = 0;
};

channel_hello random_hello(std::mt19937& random) {
  const auto eager_limit = std::array<std::uint32_t, 4>{0, 100, 256, 2000}.at(random() % 4);
  return {.frames = static_cast<std::uint8_t>(3 + (random() % 3 == 0 ? random() % 20 : 0)),
          .max_message_size = 6000,
          .eager_limit = eager_limit,
          .budget = std::bit_ceil(2 * (eager_limit + detail::message_overhead)) << (random() % 3)};
}

/// Takes steps, some far more often than others, until none can be taken.
void run_to_rest(model_end& one, model_end& other, std::mt19937& random) {
  const std::vector<std::function<bool()>> steps{[&] { return one.take_frame(other); },
                                                 [&] { return other.take_frame(one); },
                                                 [&] { return one.send(); },
                                                 [&] { return other.send(); },
                                                 [&] { return one.receive(); },
                                                 [&] { return other.receive(); },
                                                 [&] { return one.keep_up(); },
                                                 [&] { return other.keep_up(); }};
  std::vector<double> weights(steps.size());
  std::ranges::generate(weights, [&] { return 1U << (random() % 5); });
  std::discrete_distribution<std::size_t> choose(weights.begin(), weights.end());
  for (unsigned taken = 0; steps[choose(random)]() || random() % 8 != 0 ||
                           std::ranges::any_of(steps, [](const auto& step) { return step(); });
       ++taken) {
    BOOST_REQUIRE_MESSAGE(taken < 1'000'000, "it never comes to rest");
    if (random() % 200 == 0) {
      (random() % 2 == 0 ? one : other).protocol.control().request_ping();
    }
  }
}

BOOST_AUTO_TEST_CASE(under_any_schedule_every_message_arrives_and_both_ends_close) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      std::mt19937 random(seed);
      const channel_hello first = random_hello(random);
      const channel_hello second = random_hello(random);
      model_end one(first, second, random);
      model_end other(second, first, random);
      run_to_rest(one, other, random);
      BOOST_REQUIRE((one.has_sent_all() && other.has_sent_all()));
      BOOST_REQUIRE((one.sent == other.received && other.sent == one.received));

      one.protocol.control().begin_close();
      if (seed % 2 == 0) {
        other.protocol.control().begin_close();
      }
      run_to_rest(one, other, random);
      for (model_end* const each : {&one, &other}) {
        BOOST_REQUIRE(each->protocol.control().is_over());
        BOOST_REQUIRE(each->protocol.control().peer_has_all());
      }
    }
  }
}

}  // namespace
}  // namespace rdmasio::test
