#include "channel/channel_wire.hpp"

#include <spdlog/fmt/fmt.h>

#include <bit>

#include "transport/credit_window.hpp"

namespace rdmasio::detail {
namespace {

/// The zeros are for native InfiniBand addresses, where the kernel reads the first two bytes.
constexpr std::array<char, 4> mark{0, 0, 'c', 'h'};
constexpr std::uint8_t version = 2;

struct wire_hello {
  std::array<char, 4> mark;
  std::uint8_t version;
  std::uint8_t application_size;
  std::uint8_t frames;
  std::uint8_t budget_power;
  boost::endian::big_uint32_t max_message_size;
  boost::endian::big_uint32_t eager_limit;
};
static_assert(sizeof(wire_hello) == channel_hello::encoded_size);

wire_hello read(boost::asio::const_buffer bytes) {
  wire_hello wire{};
  std::memcpy(&wire, bytes.data(), sizeof wire);
  return wire;
}

}  // namespace

std::array<std::byte, channel_hello::encoded_size> channel_hello::encode() const noexcept {
  return std::bit_cast<std::array<std::byte, encoded_size>>(
      wire_hello{.mark = mark,
                 .version = version,
                 .application_size = application_size,
                 .frames = frames,
                 .budget_power = static_cast<std::uint8_t>(std::countr_zero(budget)),
                 .max_message_size = max_message_size,
                 .eager_limit = eager_limit});
}

channel_hello channel_hello::decode(boost::asio::const_buffer bytes) noexcept {
  const wire_hello wire = read(bytes);
  return {.application_size = wire.application_size,
          .frames = wire.frames,
          .max_message_size = wire.max_message_size,
          .eager_limit = wire.eager_limit,
          .budget = 1U << wire.budget_power};
}

std::string channel_hello::validate(boost::asio::const_buffer bytes) {
  if (bytes.size() < encoded_size || read(bytes).mark != mark) {
    return "this end is a channel, and the other is not";
  }
  const wire_hello wire = read(bytes);
  // It is for a peer with a later version to fall back to ours, or to refuse.
  if (wire.version < version) {
    return fmt::format(
        "this end speaks version {} of the channel protocol, and the other version {}", version,
        wire.version);
  }
  if (wire.application_size > bytes.size() - encoded_size) {
    return "the handshake is shorter than it says";
  }
  if (wire.frames < credit_window::least_window || wire.eager_limit > largest_eager_limit ||
      wire.budget_power > largest_budget_power ||
      (1U << wire.budget_power) < 2 * (wire.eager_limit + message_overhead)) {
    return "the handshake's credits, eager limit or budget are out of range";
  }
  return {};
}

}  // namespace rdmasio::detail
