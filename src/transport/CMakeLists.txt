target_sources(rdmasio_objects PRIVATE
  address_cache.cpp
  connected_socket.cpp
  connection.cpp
  connection_core.cpp
  connection_resources.cpp
  connector.cpp
  credit_window.cpp
  datagram_core.cpp
  datagram_peer.cpp
  datagram_queue.cpp
  datagram_socket.cpp
  ending.cpp
  lifecycle.cpp
  multicast_groups.cpp
  rc_connection.cpp
  socket_core.cpp
)
