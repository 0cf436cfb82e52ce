// Private data: a hello that passes means the same when it is sent on, and rejections unwrap.
#include "channel/channel_wire.hpp"
#include "cm/handshake_codec.hpp"
#include "input.hpp"
#include "stream/stream_hello.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rdmasio;
  using namespace rdmasio::detail;
  const asio::const_buffer bytes(data, size);

  if (channel_hello::validate(bytes).empty()) {
    const channel_hello hello = channel_hello::decode(bytes);
    const auto again = hello.encode();
    fuzz::require(channel_hello::encoded_size + hello.application_size <= size);
    fuzz::require(channel_hello::decode(asio::buffer(again)).encode() == again);
  }
  for (const bool is_iwarp : {false, true}) {
    if (stream_hello::validate(bytes, is_iwarp).empty()) {
      const auto again = stream_hello::decode(bytes).encode();
      fuzz::require(stream_hello::validate(asio::buffer(again), is_iwarp).empty());
      fuzz::require(stream_hello::decode(asio::buffer(again)).encode() == again);
    }
  }

  fuzz::input in(data, size);
  const auto over = static_cast<transport>(in.next<std::uint8_t>() % 4);
  const auto from = static_cast<rejection::source>(in.next<std::uint8_t>() % 4);
  const int status = in.next<int>();
  const asio::const_buffer words = in.bytes(255);
  const rejection unwrapped = handshake_codec::unwrap(rejection(over, from, status, words));
  fuzz::require(unwrapped.data().size() <= words.size());
  fuzz::require(unwrapped.message().empty() == !unwrapped);
  return 0;
}
