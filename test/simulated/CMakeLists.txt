# What real devices cannot be made to do.
rdmasio_test_cases(rdmasio_simulated_cases
  datagrams.cpp
  event_orders.cpp
  faults.cpp
  guards.cpp
  hardware.cpp
  loop.cpp)
rdmasio_test_program(simulated_tests simulated rdmasio_simulated_cases)
rdmasio_add_host_test(simulated simulated_tests 192.0.2.1)
