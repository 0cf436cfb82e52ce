# One suite, run on every simulated device, on both real ones, and between two guests.
rdmasio_test_cases(rdmasio_suite_cases
  addresses.cpp
  asio_cancellation.cpp
  asio_lifetime.cpp
  asio_tokens.cpp
  bad_input.cpp
  cm_steps.cpp
  datagrams.cpp
  empty_reads.cpp
  ending.cpp
  handshakes.cpp
  manual_example.cpp
  transfers.cpp)
rdmasio_test_suite(suite rdmasio_suite_cases PAIR IPV6)
rdmasio_mark_repeats(suite.pair.roce)
