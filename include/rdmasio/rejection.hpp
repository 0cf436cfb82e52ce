#pragma once

#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <cstdint>
#include <rdmasio/transport.hpp>
#include <string>
#include <vector>

namespace rdmasio {

namespace detail {
class handshake_codec;
}

/// The kernel's rule: status 28 on InfiniBand and RoCE, `-ECONNREFUSED` on iWARP. Stacks send these
/// of their own accord too, and Soft-iWARP sends another, so prefer `rejection::refused_by`.
bool is_consumer_reject(transport over, int status) noexcept;

/// Who turned a connect down.
enum class refuser : std::uint8_t {
  unknown,      ///< An application that gave no data, or its stack: the wire cannot tell.
  application,  ///< The peer's program: it left data, or refused a `stream` or `channel`.
  stack,        ///< The peer's kernel or device: no listener, a stale connection, no resources.
};

/// Why a connect, or a datagram lookup, was refused.
class rejection {
 public:
  /// What carried the status, which decides how to read it.
  enum class source : std::uint8_t {
    none,         ///< Nothing was refused.
    reply,        ///< An InfiniBand reason code, or a negated iWARP `errno`.
    lookup,       ///< The status of a datagram lookup.
    tcp_connect,  ///< A negated `errno` from the TCP connect that comes before iWARP's handshake.
  };

  rejection() = default;
  rejection(rdmasio::transport over, source from, int status, boost::asio::const_buffer data = {});

  explicit operator bool() const noexcept { return source_ != source::none; }

  [[nodiscard]] rdmasio::transport transport() const noexcept { return transport_; }
  [[nodiscard]] source origin() const noexcept { return source_; }
  [[nodiscard]] int status() const noexcept { return status_; }

  /// The peer's bytes. InfiniBand and RoCE pad them with zeros, except for a `stream` or `channel`.
  [[nodiscard]] boost::asio::const_buffer data() const noexcept {
    return boost::asio::buffer(data_);
  }

  [[nodiscard]] refuser refused_by() const noexcept;
  [[nodiscard]] bool nobody_listens() const noexcept;

  /// The status as text. It holds none of the peer's bytes.
  [[nodiscard]] std::string message() const;

 private:
  friend detail::handshake_codec;

  rdmasio::transport transport_ = rdmasio::transport::unknown;
  source source_ = source::none;
  int status_ = 0;
  std::vector<std::byte> data_;
  // A `stream` or `channel` marked the rejection as its application's, even without data.
  bool is_signed_ = false;
};

}  // namespace rdmasio
