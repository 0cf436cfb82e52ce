// A peer that sends any words and writes anything into the target list, beside an application that
// reads, writes and closes. Whatever we send comes from our ring, and fits its target.
#include <functional>
#include <vector>

#include "input.hpp"
#include "stream/stream_protocol.hpp"

namespace rdmasio::fuzz {
namespace {

using detail::stream_hello;
using detail::stream_protocol;

void converse(input& in) {
  std::vector<std::byte> outgoing(100);
  std::vector<std::byte> incoming(64);
  std::vector<std::byte> application(255);
  alignas(8) std::array<std::byte, stream_protocol::target_list_size> list{};
  const auto style = in.next<std::uint8_t>();
  const stream_hello own{.credits = 8, .target_list = {64, 2, 1}, .first_buffer = {0, 32, 1}};
  stream_hello peer = own;
  peer.is_extended = (style & 1U) != 0;
  stream_protocol end({outgoing, incoming, list}, own, peer, (style & 2U) != 0);

  const std::array<std::function<void()>, 8> steps{
      [&] { end.on_word(in.next<std::uint32_t>(), std::nullopt); },
      [&] {
        const auto word = in.next<std::uint32_t>();
        end.on_word(word, in.next<std::uint8_t>());
      },
      [&] { boost::asio::buffer_copy(boost::asio::buffer(list), in.bytes(list.size())); },
      [&] { end.read(boost::asio::buffer(application, in.next<std::uint8_t>())); },
      [&] {
        end.write(
            boost::asio::buffer(application, end.accepts_writes() ? in.next<std::uint8_t>() : 0));
      },
      [&] { end.release(end.total_sent()); },
      [&] { in.next<std::uint8_t>() % 2 == 0 ? end.shut_down_output() : end.drop_input(); },
      [&] { end.control().begin_close(); }};
  while (!in.is_spent()) {
    steps.at(in.next<std::uint8_t>() % steps.size())();
    require(end.readable() <= incoming.size() && end.unsent() <= outgoing.size());
    for (int words = 0; const auto next = end.next_word(true); ++words) {
      require(words < 100 && next->payload.size() <= next->target.size);
      require(!next->is_data || (next->payload.data() >= outgoing.data() &&
                                 &next->payload.back() <= &outgoing.back()));
    }
  }
}

}  // namespace
}  // namespace rdmasio::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rdmasio::fuzz::input in(data, size);
  rdmasio::fuzz::allowing(rdmasio::error::protocol_error, [&] { rdmasio::fuzz::converse(in); });
  return 0;
}
