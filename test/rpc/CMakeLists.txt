rdmasio_test_cases(rdmasio_call_storm storm.cpp)

rdmasio_test_cases(rdmasio_rpc_cases bad_peers.cpp calls.cpp cancellation.cpp load.cpp servers.cpp)
target_include_directories(rdmasio_rpc_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_suite(rpc "rdmasio_rpc_cases;rdmasio_call_storm")

# With a loopback address the same cases run over TCP, on a host that has no RDMA.
rdmasio_add_host_test(rpc.over_tcp rpc_real 127.0.0.1)

rdmasio_test_cases(rdmasio_rpc_fabric_cases on_fabric.cpp protocol.cpp)
target_include_directories(rdmasio_rpc_fabric_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(rpc_parts simulated rdmasio_rpc_fabric_cases)
rdmasio_add_host_test(rpc.parts rpc_parts 192.0.2.1)

# A program of its own, as it replaces operator new.
rdmasio_test_cases(rdmasio_rpc_allocation_cases allocations.cpp)
rdmasio_test_program(rpc_allocations simulated
  "rdmasio_rpc_allocation_cases;rdmasio_allocation_count")
rdmasio_add_host_test(rpc.allocations rpc_allocations 192.0.2.1)

if(RDMASIO_BUILD_SAMPLES)
  set(sample "${CMAKE_CURRENT_SOURCE_DIR}/key-value" "$<TARGET_FILE_DIR:key_value>")
  rdmasio_add_guest_test(NAME samples.key_value TIMEOUT 300 COMMAND ${sample})
  add_test(NAME samples.key_value.tcp COMMAND ${sample} tcp)
  set_tests_properties(samples.key_value.tcp PROPERTIES TIMEOUT 300)
endif()
