target_sources(rdmasio_objects PRIVATE
  address_list.cpp
  address_use.cpp
  alarm.cpp
  any_acceptor.cpp
  any_stream.cpp
  dialler.cpp
  listener.cpp
  listener_set.cpp
  tcp_socket.cpp
  trouble.cpp
)
