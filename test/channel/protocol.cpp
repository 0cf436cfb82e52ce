// The protocol's logic without I/O: its format and its checks.
#include "channel/frames.hpp"
#include "channel/revoked_keys.hpp"
#include "support/test.hpp"

namespace rdmasio::test {
namespace {

using namespace std::string_literals;
using detail::channel_hello;
using detail::channel_protocol;
using detail::control_frame;
using detail::frame_header;
using detail::frame_kind;

constexpr channel_hello usual{
    .frames = 12, .max_message_size = 100'000, .eager_limit = 1000, .budget = 4096};

std::string record_of(std::size_t size) { return prefix_for(size) + pattern(size); }

std::string limits(std::uint16_t frames, std::uint32_t released, std::uint8_t flags = 12) {
  return bytes_of(frame_header{frame_kind::credit, flags, frames, released, 0});
}

std::string frame(frame_kind kind, std::uint32_t argument, const std::string& body = {}) {
  return bytes_of(frame_header{kind, 12, usual.frames, 0, argument}) + body;
}

std::string range(std::uint64_t size, std::uint64_t address = 0) {
  return text_of(asio::buffer(remote_buffer{address, size, 7}.encode()));
}

channel_protocol::arrival deliver(channel_protocol& to, std::string& bytes) {
  return take_frame(to, std::as_writable_bytes(std::span(bytes)));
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

BOOST_AUTO_TEST_CASE(version_2_has_these_bytes) {
  channel_hello hello = usual;
  hello.application_size = 3;
  BOOST_TEST(text_of(asio::buffer(hello.encode())) ==
             "\0\0ch\x02\x03\x0C\x0C\0\x01\x86\xA0\0\0\x03\xE8"s);
  channel_hello generous = usual;
  generous.frames = 20;
  channel_protocol end(usual, generous);
  const std::string same = "\x0C\0\x0C\0\0\0\0"s;
  const remote_buffer some{0x1122, 9, 0x33};
  const std::string some_bytes = "\0\0\0\0\0\0\x11\x22\0\0\0\0\0\0\0\x09\0\0\0\x33"s;
  BOOST_TEST(bytes_of(end.data(frame_kind::messages, 2)) == "\x01"s + same + "\0\0\0\x02"s);
  BOOST_TEST(bytes_of(end.data(frame_kind::fragment, 5)) == "\x02"s + same + "\0\0\0\x05"s);
  BOOST_TEST(bytes_of(end.offer({some})) == "\x03"s + same + "\0\0\0\0"s + some_bytes);
  BOOST_TEST(bytes_of(end.revoke(some)) == "\x04"s + same + "\0\0\0\0"s + some_bytes);
  BOOST_TEST(bytes_of(end.abandon()) == "\x05"s + same + "\0\0\0\0"s);
  BOOST_TEST(bytes_of(end.grow(12, 16)) == "\x0A"s + same + "\0\x10\0\x0C"s);
  BOOST_TEST(bytes_of(end.shrink(40)) == "\x0B"s + same + "\0\0\0\x28"s);
  BOOST_TEST(bytes_of(end.flush()) == "\x0D"s + same + "\0\0\0\0"s);

  end.want_offers(false);
  end.send_budget().charge(4000);
  BOOST_TEST(bytes_of(end.data(frame_kind::messages, 1)).at(1) == '\x6C', "both flags");
  end.want_offers(true);
  end.control().begin_close();
  end.control().count_arrived();
  end.control().note_dropped();
  BOOST_TEST(bytes_of(end.next_control_message(true).value_or(control_frame())) ==
             "\x11"s + same + "\0\x01\0\x01"s);
}

BOOST_AUTO_TEST_CASE(a_frame_is_cut_into_the_end_of_one_message_whole_ones_and_a_start) {
  channel_protocol end(usual, usual);
  std::string first = frame(frame_kind::messages, 1, prefix_for(10) + "abcdefg");
  BOOST_TEST(deliver(end, first).unfinished.size() == 11U);
  std::string second = frame(frame_kind::messages, 2,
                             "hij\0\0\0\0\0"s + prefix_for(4) + "kept" + prefix_for(9) + "lm");
  const channel_protocol::arrival parts = deliver(end, second);
  const auto text = [](std::span<std::byte> bytes) {
    return text_of({bytes.data(), bytes.size()});
  };
  BOOST_TEST(text(parts.continued) == "hij");
  BOOST_TEST(parts.argument == 1U);
  BOOST_TEST(text(parts.body) == prefix_for(4) + "kept");
  BOOST_TEST(text(parts.unfinished) == prefix_for(9) + "lm");
  BOOST_TEST(end.receive_budget().held() == 16 + (3 * detail::message_overhead));
}

BOOST_AUTO_TEST_CASE(each_field_of_the_hello_is_checked) {
  const auto objection_with = [](std::size_t offset, std::uint8_t value) {
    auto bytes = usual.encode();
    bytes.at(offset) = std::byte{value};
    return diagnostics{error::protocol_error, {}, {}, channel_hello::validate(asio::buffer(bytes))};
  };
  BOOST_TEST(objection_with(4, 3).detail.empty(), "a later version decides for itself");
  BOOST_TEST(!channel_hello::validate(asio::buffer(usual.encode(), 15)).empty());
  BOOST_TEST(mentions(objection_with(2, 'x'), "the other is not"));
  BOOST_TEST(
      mentions(objection_with(4, 1), "version 2 of the channel protocol, and the other version 1"));
  BOOST_TEST(mentions(objection_with(5, 1), "shorter than it says"));
  BOOST_TEST(mentions(objection_with(6, 2), "out of range"));
  BOOST_TEST(mentions(objection_with(7, 10), "out of range"));
  BOOST_TEST(mentions(objection_with(7, 255), "out of range"));
  BOOST_TEST(mentions(objection_with(12, 0xFF), "out of range"));
}

BOOST_AUTO_TEST_CASE(each_field_of_a_header_is_checked) {
  const std::string credit = frame(frame_kind::credit, 0);
  BOOST_TEST(refuses({credit.substr(1)}, "too short"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 1, record_of(1001))}, "too long"));
  BOOST_TEST(refuses({frame(frame_kind{18}, 0)}, "unknown kind"));
  BOOST_TEST(refuses({credit + "x"}, "wrong length"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 0)}, "wrong length"));
  BOOST_TEST(refuses({limits(11, 0)}, "credit limit went backwards"));
  BOOST_TEST(refuses({limits(12, UINT32_MAX)}, "budget went backwards"));
  BOOST_TEST(refuses({limits(12, 1)}, "more than was sent"));
  BOOST_TEST(refuses({limits(12, 0, 31)}, "budget is out of range"));
  BOOST_TEST(refuses(std::vector(13, credit), "beyond its credit limit"));
  BOOST_TEST(refuses(std::vector(2, frame(frame_kind::close, 0)), "closed twice"));
  BOOST_TEST(refuses({frame(frame_kind::close, 0), frame(frame_kind::flush, 0)}, "had closed"));
}

BOOST_AUTO_TEST_CASE(each_length_of_a_message_is_checked) {
  const std::string full = frame(frame_kind::messages, 1, record_of(1000));
  const std::string begun = frame(frame_kind::messages, 1, prefix_for(10) + "abc");
  BOOST_TEST(refuses({frame(frame_kind::messages, 2, record_of(4))}, "fewer messages"));
  BOOST_TEST(refuses({frame(frame_kind::messages, UINT32_MAX, record_of(4))}, "fewer messages"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 0, record_of(4))}, "do not add up"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 1, record_of(4) + "x")}, "do not add up"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 1, prefix_for(100'001))}, "max_message_size"));
  BOOST_TEST(refuses(std::vector(4, full), "beyond its budget"));
  BOOST_TEST(refuses({begun, frame(frame_kind::messages, 0, pattern(8))}, "do not add up"));
  BOOST_TEST(refuses({begun, frame(frame_kind::messages, 1, pattern(6))}, "fewer messages"));
  BOOST_TEST(refuses({begun, frame(frame_kind::offer, 0, range(9))}, "before it had finished"));
  BOOST_TEST(refuses({frame(frame_kind::abandon, 0)}, "had not begun"));
}

BOOST_AUTO_TEST_CASE(each_step_of_an_offer_is_checked) {
  const auto offer_of = [](const std::string& body) { return frame(frame_kind::offer, 0, body); };
  const std::string offer = offer_of(range(10));
  const auto pulls = [](channel_protocol& end) {
    end.offers().answer(frame_kind::pull, 1);
    std::ignore = end.next_control_message(false);
  };
  const auto is_pulled = [](channel_protocol& end) {
    end.offers().open(5000);
    end.offers().on_answer(frame_kind::pull, 1);
  };
  const auto is_crowded = [](channel_protocol& end) {
    for (std::size_t i = 0; i < detail::most_offers; ++i) {
      end.offers().on_offer(1);
    }
  };
  BOOST_TEST(refuses({offer_of(range(0))}, "empty range"));
  BOOST_TEST(refuses({offer + "x"}, "malformed"));
  BOOST_TEST(refuses({offer_of(range(10, UINT64_MAX - 5))}, "malformed"));
  BOOST_TEST(refuses({offer_of(range(1) + range(1) + range(1) + range(1) + range(1))}, "too many"));
  BOOST_TEST(refuses({offer_of(range(60'000) + range(60'000))}, "above max_message_size"));
  BOOST_TEST(refuses({offer}, "too many offers", is_crowded));
  BOOST_TEST(refuses({offer, frame(frame_kind::fragment, 1, "x")}, "not asked for"));
  BOOST_TEST(refuses({offer, frame(frame_kind::fragment, 2, "x")}, "not asked for", pulls));
  BOOST_TEST(refuses({offer, frame(frame_kind::fragment, 1, pattern(11))}, "not asked for", pulls));
  BOOST_TEST(refuses({offer, frame(frame_kind::withdraw, 2)}, "had not offered"));
  BOOST_TEST(refuses({frame(frame_kind::taken, 1)}, "was not made"));
  BOOST_TEST(refuses({frame(frame_kind::taken, 1)}, "twice", is_pulled));
}

BOOST_AUTO_TEST_CASE(each_change_of_buffers_is_checked) {
  const auto grow = [](std::uint32_t power, std::uint32_t from) {
    return frame(frame_kind::grow, (power << 16U) | from);
  };
  const auto is_grown = [](channel_protocol& end) { end.grow(12, 16); };
  BOOST_TEST(refuses({grow(15, 12)}, "out of range"));
  BOOST_TEST(refuses({grow(22, 12)}, "out of range"));
  const auto has_larger_frames = [](channel_protocol& end) {
    constexpr channel_hello eager{
        .frames = 12, .max_message_size = 100'000, .eager_limit = 100'000, .budget = 1U << 20U};
    end = channel_protocol(eager, eager);
  };
  BOOST_TEST(refuses({grow(16, 12)}, "out of range", has_larger_frames));
  BOOST_TEST(refuses({grow(16, 65535)}, "were used"));
  BOOST_TEST(refuses({grow(16, 12), grow(16, 12)}, "begun already"));
  BOOST_TEST(refuses({frame(frame_kind::shrink, 12), grow(16, 12)}, "being given back"));
  BOOST_TEST(refuses({frame(frame_kind::messages, 1, record_of(2000))}, "too long", is_grown),
             "the buffers before the first large one are small");
}

BOOST_AUTO_TEST_CASE(each_flush_and_revocation_is_checked) {
  const auto flushes = [](channel_protocol& end) { end.flush(); };
  BOOST_TEST(refuses({frame(frame_kind::flushed, 0)}, "not open", flushes));
  BOOST_TEST(refuses({frame(frame_kind::flushed, 2)}, "not open", flushes));
  BOOST_TEST(refuses({frame(frame_kind::revoked, 1)}, "not open", flushes));
  BOOST_TEST(refuses({frame(frame_kind::revoke, 0, range(1) + range(1))}, "several ranges"));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(revoked_keys_are_bounded_and_leave_keys_free_for_each_window) {
  using detail::revoked_keys;
  revoked_keys keys;
  keys.add({4096, 100, 0x500});
  BOOST_TEST(keys.contains({4195, 1, 0x500}));
  BOOST_TEST(keys.contains({4000, 97, 0x500}));
  BOOST_TEST(!keys.contains({4196, 1, 0x500}));
  BOOST_TEST(!keys.contains({4096, 100, 0x501}));

  unsigned spent = 0;
  for (std::uint32_t tag = 0; tag < 256; ++tag) {
    keys.add({0, 1, 0x700 + tag});
  }
  for (std::uint32_t tag = 0; tag < 256; ++tag) {
    spent += keys.contains({0, 1, 0x700 + tag}) ? 1U : 0U;
  }
  BOOST_TEST(spent == revoked_keys::most_of_one_index);

  for (std::uint32_t index = 0; index < revoked_keys::most; ++index) {
    keys.add({0, 1, (index + 8) << 8U});
  }
  BOOST_TEST(keys.contains({0, 1, 8 << 8U}));
  BOOST_TEST(!keys.contains({4096, 100, 0x500}));
}

}  // namespace
}  // namespace rdmasio::test
