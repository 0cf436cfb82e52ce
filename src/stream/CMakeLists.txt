target_sources(rdmasio_objects PRIVATE
  stream.cpp
  stream_core.cpp
  stream_hello.cpp
  stream_operations.cpp
  stream_protocol.cpp
)
