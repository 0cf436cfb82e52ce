target_sources(rdmasio_objects PRIVATE
  call.cpp
  channel_transport.cpp
  client.cpp
  client_core.cpp
  client_link.cpp
  client_socket.cpp
  error.cpp
  link.cpp
  protocol.cpp
  served_client.cpp
  server.cpp
  server_link.cpp
  socket_watch.cpp
  tcp_transport.cpp
  wire.cpp
  worker.cpp
)
