#pragma once

#include <rdmasio/detail/service_socket.hpp>

namespace rdmasio::detail {

/// What a server or a pool needs to know of a socket of any type, on either transport.
struct socket_condition {
  /// Nothing more can be sent or arrive: it has failed, or a side has closed it.
  bool is_over = true;

  /// The peer may have closed. Over TCP, a shutdown of its sending side looks the same.
  bool has_peer_left = true;

  /// A side has shut down a direction.
  bool is_half_closed = false;
  bool has_unread = false;

  /// A read has completed with `eof`.
  bool has_reported_end = false;

  /// False only if the peer is known to have all that was written. Unknown once it `is_over`.
  bool has_unconfirmed_writes = true;

  /// Nothing shows yet that the peer's application has taken the connection. Over TCP it is the
  /// peer's kernel that accepts, so only an answer does.
  bool is_unanswered = false;

  /// The peer has reset it, or has left without taking what was written, and has not answered.
  bool was_dropped = false;
};

socket_condition condition_of(stream& socket);
socket_condition condition_of(channel& socket);
socket_condition condition_of(any_stream& socket);

/// It leaves `has_unread` false, as only taking a message would tell.
socket_condition condition_of(connection& socket);

}  // namespace rdmasio::detail
