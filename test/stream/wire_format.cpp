// The bytes and the rules of docs/wire-stream.md.
#include <boost/algorithm/hex.hpp>
#include <boost/test/unit_test.hpp>
#include <cstring>
#include <functional>
#include <rdmasio/diagnostics.hpp>

#include "stream/model.hpp"
#include "stream/words.hpp"

namespace rdmasio::test {
namespace {

using boost::asio::buffer;
using detail::stream_hello;
using word::credit, word::advertising, word::disconnect, word::shutdown, word::ping, word::pong,
    word::close;

constexpr wire_style extended{};
constexpr wire_style stock{.is_extended = false};
constexpr wire_style stock_iwarp{.is_extended = false, .is_iwarp = true};

std::string hex_of(std::span<const std::byte> bytes) {
  return boost::algorithm::hex(
      std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
}

/// What rdma-core 44 sends, with made-up addresses and keys.
std::string stock_hello() {
  return boost::algorithm::unhex(
      std::string("0102018000000000"
                  "00007F00000010000000012300000002"
                  "00007F00000200000000045600010000"));
}

std::string_view objection_after(const std::function<void(stream_hello&)>& change,
                                 bool is_iwarp = false) {
  stream_hello hello = end_shape().hello(true);
  change(hello);
  return stream_hello::validate(buffer(hello.encode()), is_iwarp);
}

/// An end with two buffers of 32 bytes and a window of 8, whose peer is the test.
struct subject : model_end {
  explicit subject(wire_style style, const end_shape& peer = {.address = 0x9000, .key = 2})
      : model_end({}, peer.hello(style.is_extended), style) {}

  std::vector<std::uint32_t> words() {
    std::vector<std::uint32_t> said;
    while (const auto next = protocol.next_word(true)) {
      said.push_back(next->word);
    }
    return said;
  }

  void fill_slot(std::size_t index, std::uint64_t address, std::uint32_t size) {
    std::memcpy(&target_list.at(index * 16), &address, 8);
    std::memcpy(&target_list.at((index * 16) + 12), &size, 4);
  }

  /// Why the last of the words is refused; empty if none is.
  std::string hear(std::initializer_list<std::uint32_t> heard,
                   std::optional<std::uint32_t> written = {}) {
    for (const std::uint32_t& word : heard) {
      try {
        protocol.on_word(word, written);
      } catch (const diagnosed_error& failure) {
        BOOST_TEST((failure.code() == error::protocol_error));
        BOOST_TEST((&word + 1 == heard.end()));
        return failure.diagnostics().detail;
      }
    }
    return {};
  }
};

using words = std::vector<std::uint32_t>;

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

BOOST_AUTO_TEST_SUITE(wire_format)

BOOST_AUTO_TEST_CASE(our_hello_has_these_bytes) {
  const stream_hello hello{.byte_order = std::endian::little,
                           .credits = 240,
                           .target_list = {0x0102030405060708, 2, 0x0A0B0C0D},
                           .first_buffer = {0x1112131415161718, 65536, 0x1A1B1C1D}};
  BOOST_TEST(hex_of(hello.encode()) ==
             "018000F072610200"
             "01020304050607080A0B0C0D00000002"
             "11121314151617181A1B1C1D00010000");
}

BOOST_AUTO_TEST_CASE(a_stock_hello_is_read_whatever_its_unknown_parts_hold) {
  std::string bytes = stock_hello();
  for (int round = 0; round < 2; ++round) {
    BOOST_TEST(stream_hello::validate(buffer(bytes), false).empty());
    const stream_hello hello = stream_hello::decode(buffer(bytes));
    BOOST_TEST(!hello.is_extended);
    BOOST_TEST((hello.byte_order == std::endian::little));
    BOOST_TEST(hello.credits == 384);
    BOOST_TEST((hello.target_list == remote_buffer{0x7F0000001000, 2, 0x123}));
    BOOST_TEST((hello.first_buffer == remote_buffer{0x7F0000020000, 65536, 0x456}));
    bytes[1] = '\xFE';
    bytes.replace(4, 4, "what").append("trailing");
  }
}

BOOST_AUTO_TEST_CASE(a_later_version_of_the_extension_counts_as_ours) {
  auto bytes = end_shape().hello(true).encode();
  bytes[6] = std::byte{3};
  BOOST_TEST(stream_hello::decode(buffer(bytes)).is_extended);
  BOOST_TEST(stream_hello::decode(buffer(bytes)).gives_buffers_back);
}

BOOST_AUTO_TEST_CASE(a_peer_with_version_1_of_the_extension_hears_nothing_of_growth) {
  auto bytes = end_shape{.address = 0x9000, .key = 2}.hello(true).encode();
  bytes[6] = std::byte{1};
  model_end end({}, stream_hello::decode(buffer(bytes)), extended);
  end.protocol.write(buffer(std::string(40, 'x')));
  words said;
  while (const auto next = end.protocol.next_word(true)) {
    said.push_back(next->word);
  }
  BOOST_TEST(said == (words{advertising | 8, 32}));
}

BOOST_AUTO_TEST_CASE(growing_and_giving_back_have_these_words) {
  subject sender(extended);
  sender.protocol.write(buffer(std::string(32, 'x')));
  BOOST_TEST(sender.words() == (words{advertising | 8, word::ran_out | 32}));
  BOOST_TEST(sender.hear({word::recall}).empty());
  BOOST_TEST(sender.words() == (words{word::returned}));

  subject receiver(extended);
  std::array<char, 32> bytes{};
  BOOST_TEST(receiver.hear({word::ran_out | 32}).empty());
  BOOST_TEST(!receiver.protocol.take_receive_limit(), "the reader is the limit so far");
  receiver.protocol.read(buffer(bytes));
  BOOST_TEST(receiver.protocol.take_receive_limit());
  receiver.resize_receive_buffers(1000);
  BOOST_TEST(receiver.words() == (words{advertising | 9, advertising | 9}));
  receiver.resize_receive_buffers(0);
  BOOST_TEST(receiver.words() == (words{word::recall}));
  BOOST_TEST(receiver.hear({400, word::returned}).empty());
  BOOST_TEST(receiver.words() == (words{advertising | 11, advertising | 11}));
  BOOST_TEST(receiver.protocol.readable() == 400U);
}

BOOST_AUTO_TEST_CASE(a_bad_hello_is_refused_for_its_fault) {
  std::string bytes = stock_hello();
  BOOST_TEST(has(stream_hello::validate(buffer(bytes, 39), false), "version 1"));
  bytes[0] = 2;
  BOOST_TEST(has(stream_hello::validate(buffer(bytes), false), "version 1"));

  const auto with_credits = [](std::uint16_t credits, bool is_extended) {
    return objection_after([=](stream_hello& h) {
      h.credits = credits;
      h.is_extended = is_extended;
    });
  };
  BOOST_TEST(has(with_credits(0, false), "credits"));
  BOOST_TEST(with_credits(1, false).empty());
  BOOST_TEST(has(with_credits(2, true), "credits"));
  BOOST_TEST(with_credits(3, true).empty());
  BOOST_TEST(has(objection_after([](auto& h) { h.first_buffer.size = 0; }), "empty buffer"));
  BOOST_TEST(has(objection_after([](auto& h) { h.target_list.size = 1; }), "two slots"));
  BOOST_TEST(has(objection_after([](auto& h) { h.first_buffer.address = ~8ULL; }), "beyond"));
  BOOST_TEST(has(objection_after([](auto& h) { h.target_list.address = ~8ULL; }), "beyond"));

  const auto turn = [](stream_hello& h) {
    h.byte_order = h.byte_order == std::endian::big ? std::endian::little : std::endian::big;
  };
  BOOST_TEST(objection_after(turn).empty());
  BOOST_TEST(has(objection_after(turn, true), "byte order"));
}

BOOST_AUTO_TEST_CASE(an_extended_conversation_has_these_words) {
  subject end(extended);
  end.protocol.write(buffer("hello", 5));
  end.protocol.control().request_ping();
  BOOST_TEST(end.words() == (words{advertising | 8, ping, 5}));
  end.protocol.shut_down_output();
  BOOST_TEST(end.hear({ping, 3, 4, credit | 20}).empty());
  BOOST_TEST(end.words() == (words{credit | 12, shutdown, pong}));
  end.protocol.drop_input();
  end.protocol.control().begin_close();
  BOOST_TEST(end.words() == (words{close | 0x1'0000 | 2}));
  BOOST_TEST(end.hear({close | 1}).empty());
  BOOST_TEST(end.protocol.control().peer_has_all());
}

BOOST_AUTO_TEST_CASE(a_stock_peer_hears_only_stock_words) {
  subject end(stock);
  end.protocol.write(buffer("hello", 5));
  end.protocol.shut_down_output();
  BOOST_TEST(end.hear({ping, close | 1, 0xE000'0001}).empty());
  BOOST_TEST(end.words() == (words{credit | 8, 5, shutdown}));
  BOOST_TEST(!end.protocol.input_has_ended());
  BOOST_TEST(end.hear({shutdown}).empty());
  BOOST_TEST(end.words() == (words{disconnect}));
}

BOOST_AUTO_TEST_CASE(an_advertisement_is_in_the_byte_order_of_the_list_owner) {
  for (const auto& [order, expected] :
       {std::pair(std::endian::little, "20100000000000000100000020000000"),
        std::pair(std::endian::big, "00000000000010200000000100000020")}) {
    const stream_hello peer{order, true, 8, {0x5000, 5, 7}, {0x9000, 32, 2}};
    model_end end({}, peer, extended);
    const auto first =
        end.protocol.next_word(true).value_or(detail::stream_protocol::outgoing_word());
    BOOST_TEST(hex_of(first.payload) == expected);
    BOOST_TEST((first.target == remote_buffer{0x5010, 16, 7}));
  }
}

BOOST_AUTO_TEST_CASE(on_iwarp_some_credits_of_a_stock_peer_stay_unused) {
  for (const auto& [window, usable] : {std::pair(384, 368), std::pair(10, 5), std::pair(1, 1)}) {
    subject end(stock_iwarp, {.buffer_size = 1000, .window = static_cast<std::uint16_t>(window)});
    for (int i = 0; i < 400; ++i) {
      end.protocol.write(buffer("x", 1));
      end.words();
      end.protocol.release(end.protocol.total_sent());
    }
    BOOST_TEST(end.protocol.total_sent() == static_cast<std::uint64_t>(usable));
  }
}

BOOST_AUTO_TEST_CASE(bad_data_is_refused) {
  for (const wire_style style : {extended, stock}) {
    BOOST_TEST(has(subject(style).hear({0}), "empty"));
    BOOST_TEST(has(subject(style).hear({33}), "does not fit"));
    BOOST_TEST(has(subject(style).hear({32, 1}), "does not fit"));
    BOOST_TEST(has(subject(style).hear({4}, 5), "does not fit"));
    BOOST_TEST(subject(style).hear({5}, 4).empty());
    BOOST_TEST(has(subject(style).hear({1, 1, 1, 1, 1, 1, 1, 1, 1}), "beyond its credit"));
    BOOST_TEST(has(subject(style).hear({shutdown, 1}), "after it had shut down"));
    BOOST_TEST(has(subject(style).hear({disconnect, 1}), "after it had shut down"));

    subject offered_both(style);
    offered_both.words();
    BOOST_TEST(has(offered_both.hear({30, 3}), "does not fit"));
  }
}

BOOST_AUTO_TEST_CASE(bad_credits_and_advertisements_are_refused) {
  for (const wire_style style : {extended, stock, stock_iwarp}) {
    const std::uint32_t offer = (style.is_extended ? advertising : credit) | 8;
    const auto written = style.is_iwarp ? std::nullopt : std::optional<std::uint32_t>(16);
    BOOST_TEST(subject(style).hear({credit | 8, credit | 8, credit | 0x1FFE'0009}).empty());
    BOOST_TEST(has(subject(style).hear({credit | 9, credit | 8}), "backwards"));
    BOOST_TEST(has(subject(style).hear({credit | 30000, credit | 60000, credit | 9}), "backwards"));

    subject overflowing(style);
    overflowing.fill_slot(1, ~8ULL, 32);
    BOOST_TEST(has(overflowing.hear({offer}, written), "address space"));

    subject crowded(style);
    crowded.fill_slot(1, 0x9020, 32);
    BOOST_TEST(crowded.hear({offer}, written).empty());
    crowded.fill_slot(0, 0x9000, 32);
    BOOST_TEST(has(crowded.hear({offer}, written), "more buffers than"));
  }
  BOOST_TEST(has(subject(extended).hear({advertising | 8}), "empty buffer"));
  BOOST_TEST(has(subject(stock).hear({credit | 8}, 16), "empty buffer"));
}

BOOST_AUTO_TEST_CASE(other_bad_words_are_refused) {
  for (const std::uint32_t type : {1U, 2U, 3U, 5U, 6U}) {
    BOOST_TEST(has(subject(extended).hear({type << 29U}), "unknown type"));
    BOOST_TEST(has(subject(stock).hear({type << 29U}), "unknown type"));
  }
  BOOST_TEST(has(subject(extended).hear({close, close}), "twice"));
  BOOST_TEST(has(subject(extended).hear({word::recall, word::recall}), "twice"));
  BOOST_TEST(has(subject(extended).hear({word::returned}), "not recalled"));
  BOOST_TEST(has(subject(stock).hear({word::ran_out | 32}), "does not fit"));
  BOOST_TEST(has(subject(extended).hear({ping, ping, ping, ping, ping, ping, ping, ping, ping}),
                 "beyond its credit"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
