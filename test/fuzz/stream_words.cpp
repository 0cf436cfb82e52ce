// A peer that sends any words and writes anything into the target list, beside an application that
// reads, writes and closes, and memory that grows and shrinks. Whatever we send comes from our
// ring, and fits its target.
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
  std::vector<std::byte> grown_outgoing(300);
  std::vector<std::byte> grown_incoming(200);
  std::span<std::byte> ring = outgoing;
  std::vector<std::byte> application(255);
  alignas(8) std::array<std::byte, stream_protocol::target_list_size> list{};
  const auto style = in.next<std::uint8_t>();
  const stream_hello own{.credits = 8, .target_list = {64, 2, 1}, .first_buffer = {0, 32, 1}};
  stream_hello peer = own;
  peer.is_extended = (style & 1U) != 0;
  stream_protocol end({outgoing, incoming, list}, own, peer, (style & 2U) != 0);

  const std::array<std::function<void()>, 10> steps{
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
      [&] {
        const std::span<std::byte> other =
            ring.size() == outgoing.size() ? grown_outgoing : outgoing;
        ring = end.use_send_ring(other) ? other : ring;
      },
      [&] {
        const bool grows = peer.is_extended && in.next<std::uint8_t>() % 2 == 0;
        end.use_receive_memory({std::span(grown_incoming).first(grows ? 200 : 0), {0, 200, 1}, {}});
      },
      [&] { end.control().begin_close(); }};
  std::size_t most_unread = incoming.size();
  while (!in.is_spent()) {
    const std::size_t step = in.next<std::uint8_t>() % steps.size();
    // Each return to the first memory can set the unread bytes of two buffers aside.
    most_unread += step == 8 ? grown_incoming.size() : 0;
    steps.at(step)();
    require(end.readable() <= most_unread && end.unsent() <= ring.size());
    for (int words = 0; const auto next = end.next_word(true); ++words) {
      require(words < 100 && next->payload.size() <= next->target.size);
      require(!next->is_data ||
              (next->payload.data() >= ring.data() && &next->payload.back() <= &ring.back()));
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
