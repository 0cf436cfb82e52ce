# The protocol by itself, which needs no device.
rdmasio_test_cases(rdmasio_stream_protocol_cases model.cpp property.cpp wire_format.cpp)
target_include_directories(rdmasio_stream_protocol_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(stream_protocol_tests simulated rdmasio_stream_protocol_cases)
add_test(NAME stream.protocol COMMAND stream_protocol_tests)
set_tests_properties(stream.protocol PROPERTIES TIMEOUT 300)

rdmasio_test_cases(rdmasio_stream_cases
  design_example.cpp
  foreign_peers.cpp
  manners.cpp)
target_include_directories(rdmasio_stream_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_suite(stream rdmasio_stream_cases)
