#pragma once

#include <cstdint>

namespace rdmasio {

/// The sizes of a queue pair. Work beyond its depths is queued in the library.
struct queue_options {
  /// Above the device's limit, these are `exceeds_device_limit`. The library adds one send slot,
  /// and providers round the sum up to a power of two.
  std::uint32_t send_depth = 127;
  std::uint32_t receive_depth = 128;

  /// Slices in one transfer. A device may grant fewer; `capabilities()` tells.
  std::uint32_t max_slices = 4;

  /// Payloads up to this size, 256 at most, go inline if the device grants as much;
  /// `capabilities()` tells.
  std::uint32_t inline_size = 256;

  /// Bits of `ibv_qp_create_flags`. One that the device refuses is `not_supported`.
  std::uint32_t creation_flags = 0;
};

}  // namespace rdmasio
