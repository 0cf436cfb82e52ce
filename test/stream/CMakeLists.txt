# The protocol by itself, which needs no device.
rdmasio_test_cases(rdmasio_stream_protocol_cases model.cpp property.cpp wire_format.cpp)
target_include_directories(rdmasio_stream_protocol_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(stream_protocol_tests simulated rdmasio_stream_protocol_cases)
rdmasio_add_host_test(stream.protocol stream_protocol_tests)

rdmasio_test_cases(rdmasio_stream_cases
  foreign_peers.cpp
  socket_behaviour.cpp
  manual_example.cpp)
target_include_directories(rdmasio_stream_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_suite(stream rdmasio_stream_cases)
