target_sources(rdmasio_objects PRIVATE
  receive_buffers.cpp
  stream.cpp
  stream_core.cpp
  stream_hello.cpp
  stream_link.cpp
  stream_protocol.cpp
)
