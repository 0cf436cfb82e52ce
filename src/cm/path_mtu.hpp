#pragma once

#include <boost/asio/buffer.hpp>
#include <optional>
#include <string>

namespace rdmasio::detail {

/// On RoCE a client takes the path's MTU from its own interface, and the server's kernel adopts it.
/// If the server's port carries less, the handshake succeeds and every full packet is lost.
struct mtu_mismatch {
  /// The private data of the server's rejection, which is readable text.
  [[nodiscard]] std::string encode() const;
  static std::optional<mtu_mismatch> decode(boost::asio::const_buffer rejection_data);

  [[nodiscard]] std::string message() const;

  unsigned path_bytes = 0;
  unsigned port_bytes = 0;
};

}  // namespace rdmasio::detail
