#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace rdmasio {

/// What a handshake agrees on. iWARP uses only the read depths.
struct connection_parameters {
  /// Reads and atomics in flight to the peer, and from it. Each is clamped to the device's limit,
  /// and on accept to what the peer offered.
  std::uint8_t outgoing_reads = 16;
  std::uint8_t incoming_reads = 16;

  /// Resends before a silent peer is `timed_out`, 0 to 7. The connecting side's count applies to
  /// both ends. Soft-RoCE takes 7 as "forever".
  std::uint8_t retries = 6;

  /// The RNR retry count: how often the peer resends while we have no receive posted, 0 to 7; 7 is
  /// "forever".
  std::uint8_t not_ready_retries = 7;

  /// The minimum RNR timer: the pause between those resends, in InfiniBand's encoding, 0 to 31; 12
  /// is 0.64 ms.
  std::uint8_t not_ready_timer = 12;

  /// The wait for an acknowledgement is 4.096 µs times 2 to this power, 0 to 31. RoCE's default is
  /// 17.
  std::optional<std::uint8_t> ack_timeout{};

  /// The IP type of service, or InfiniBand's QoS class. The connecting side's value applies to both
  /// ends.
  std::optional<std::uint8_t> type_of_service{};
};

/// The bytes of private data that each message of a handshake can carry.
struct private_data_limits {
  std::size_t connect = 0;
  std::size_t accept = 0;
  std::size_t reject = 0;

  friend bool operator==(const private_data_limits&, const private_data_limits&) = default;
};

}  // namespace rdmasio
