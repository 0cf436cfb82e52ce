# What real devices cannot be made to do.
rdmasio_test_cases(rdmasio_simulated_cases
  adapter_endings.cpp
  adapter_handshakes.cpp
  adapter_transfers.cpp
  datagrams.cpp
  event_orders.cpp
  faults.cpp
  guards.cpp
  hardware.cpp
  loop.cpp)
target_include_directories(rdmasio_simulated_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(simulated_tests simulated rdmasio_simulated_cases)
rdmasio_add_host_test(simulated simulated_tests 192.0.2.1)

# A program of its own, as it replaces operator new.
rdmasio_test_cases(rdmasio_allocation_cases allocation_failures.cpp)
rdmasio_link_test_program(allocation_failures simulated
  "rdmasio_allocation_cases;rdmasio_allocation_count" rdmasio_objects)
add_test(NAME simulated.allocation_failures COMMAND allocation_failures)
set_tests_properties(simulated.allocation_failures PROPERTIES
  TIMEOUT 300 ENVIRONMENT RDMASIO_TEST_ADDRESS=192.0.2.1)
