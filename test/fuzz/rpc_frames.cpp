// Any hellos and frames, from both ends of a connection that carries calls. What passes the checks
// lies within its frame, its body's size and the limits of the hellos.
#include <map>
#include <vector>

#include "input.hpp"
#include "rpc/protocol.hpp"

namespace rdmasio::fuzz {
namespace {

using namespace detail::calls;

constexpr hello of_client{.max_size = 2 * largest_part};
constexpr hello of_server{side::server, 4, 200, 16};

/// The room that is left for a call's request, and for its reply.
using account = std::array<std::size_t, 2>;

class conversation {
 public:
  void take(side from, std::span<const std::byte> bytes) {
    const frame next = decode(bytes);
    require(header_size + next.method.size() + next.body_size <= bytes.size());
    if (!rules_.on_frame(from, next) || next.what == kind::goodbye) {
      return;
    }
    require(next.slot < of_server.max_calls &&
            calls_.contains(next.slot) != (next.what == kind::call));
    std::size_t& room = calls_[next.slot].at(from == side::client ? 0 : 1);
    if (next.what == kind::call || next.what == kind::begin) {
      require(next.size <= (from == side::client ? of_server : of_client).max_size);
      room = next.size;
    }
    if (next.what == kind::call || next.what == kind::data) {
      require(next.body_size <= room);
      room -= next.body_size;
    } else if (next.what == kind::offer) {
      for (const remote_buffer& each : decode_ranges(bytes.last(next.body_size), room)) {
        require(each.size <= room);
        room -= each.size;
      }
      require(room == 0);
    } else if (next.what == kind::reply) {
      require(next.outcome != status::ok || room == 0);
      calls_.erase(next.slot);
    }
  }

 private:
  protocol rules_{of_client, of_server};
  std::map<std::uint16_t, account> calls_;
};

void converse(input& in) {
  conversation both;
  while (!in.is_spent()) {
    const auto style = in.next<std::uint8_t>();
    const side from = (style & 1U) != 0 ? side::server : side::client;
    std::vector<std::byte> bytes(in.next<std::uint8_t>());
    boost::asio::buffer_copy(boost::asio::buffer(bytes), in.bytes(bytes.size()));
    if ((style & 2U) != 0) {
      bytes.resize(header_size + largest_part);  // More than the fuzzer would ever write.
    }
    if ((style & 4U) != 0) {
      const hello read = hello::decode(bytes, from);
      require(from == side::client || (read.max_calls != 0 && read.inline_limit <= largest_part));
    } else {
      both.take(from, bytes);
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
