# One suite, run on every simulated device, on both real ones, and between two guests.
rdmasio_test_cases(rdmasio_suite_cases
  addresses.cpp
  asio_cancellation.cpp
  asio_lifetime.cpp
  asio_tokens.cpp
  bad_input.cpp
  cm_steps.cpp
  datagrams.cpp
  design_example.cpp
  ending.cpp
  handshakes.cpp
  threads.cpp
  transfers.cpp)
rdmasio_test_program(suite_simulated simulated rdmasio_suite_cases)
rdmasio_test_program(suite_real real rdmasio_suite_cases)

function(add_simulated_suite device address)
  add_test(NAME suite.simulated.${device} COMMAND suite_simulated)
  set_tests_properties(suite.simulated.${device} PROPERTIES
    ENVIRONMENT RDMASIO_TEST_ADDRESS=${address} TIMEOUT 300)
endfunction()

add_simulated_suite(roce 192.0.2.1)
add_simulated_suite(roce_ipv6 2001:db8::1)
add_simulated_suite(roce_small_inline 192.0.3.1)
add_simulated_suite(infiniband 192.0.4.1)
add_simulated_suite(soft_iwarp 198.51.100.1)
add_simulated_suite(hardware_iwarp 198.51.101.1)

# The last two arguments name variables of the guests.
function(add_guest_suite device address peer)
  rdmasio_add_guest_test(NAME suite.guest.${device} TIMEOUT 300
    COMMAND sh -c "RDMASIO_TEST_ADDRESS=$${address} exec \"$0\"" $<TARGET_FILE:suite_real>)
  rdmasio_add_guest_test(NAME suite.pair.${device} PAIR TIMEOUT 300
    COMMAND sh -c "RDMASIO_TEST_ADDRESS=$${address} RDMASIO_TEST_PEER=$${peer} exec \"$0\" -t two_sided"
      $<TARGET_FILE:suite_real>)
endfunction()

add_guest_suite(roce ROCE_ADDR ROCE_PEER)
add_guest_suite(roce_ipv6 ROCE_ADDR6 ROCE_PEER6)
add_guest_suite(iwarp IWARP_ADDR IWARP_PEER)
