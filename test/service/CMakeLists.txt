rdmasio_test_cases(rdmasio_service_cases
  addresses.cpp
  any_stream.cpp)
rdmasio_test_suite(service rdmasio_service_cases)

add_test(NAME service.without_rdma COMMAND service_real -t addresses,without_rdma)
set_tests_properties(service.without_rdma PROPERTIES TIMEOUT 300)
