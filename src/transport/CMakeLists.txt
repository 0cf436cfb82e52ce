target_sources(rdmasio_objects PRIVATE
  address_cache.cpp
  connected_socket.cpp
  connection.cpp
  connection_ending.cpp
  connection_handshake.cpp
  connection_resources.cpp
  credit_window.cpp
  datagram_core.cpp
  datagram_peer.cpp
  datagram_queue.cpp
  datagram_socket.cpp
  multicast_groups.cpp
  socket_ending.cpp
  socket_handshake.cpp
  socket_keepalive.cpp
)
