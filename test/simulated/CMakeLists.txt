# What real devices cannot be made to do.
rdmasio_test_cases(rdmasio_simulated_cases
  event_orders.cpp
  datagrams.cpp faults.cpp
  hardware.cpp
  loop.cpp)
rdmasio_test_program(simulated_tests simulated rdmasio_simulated_cases)
add_test(NAME simulated COMMAND simulated_tests)
set_tests_properties(simulated PROPERTIES ENVIRONMENT RDMASIO_TEST_ADDRESS=192.0.2.1 TIMEOUT 300)
