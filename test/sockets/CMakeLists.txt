# What `stream` and `channel` have in common.
rdmasio_test_cases(rdmasio_socket_cases
  asio_rules.cpp
  background.cpp
  closing.cpp
  delivery.cpp
  diagnoses.cpp
  dispatching.cpp
  handshakes.cpp
  lossless.cpp)
rdmasio_test_suite(sockets rdmasio_socket_cases PAIR)
rdmasio_mark_repeats(sockets.pair.iwarp)

rdmasio_test_cases(rdmasio_socket_fabric_cases
  empty_requests.cpp growth.cpp isolation.cpp on_fabric.cpp)
target_include_directories(rdmasio_socket_fabric_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(sockets_on_fabric simulated rdmasio_socket_fabric_cases)
rdmasio_add_host_test(sockets.on_fabric sockets_on_fabric 192.0.2.1)
