rdmasio_test_cases(rdmasio_service_cases addresses.cpp any_stream.cpp any_stream_parity.cpp
  endings.cpp names.cpp pool.cpp pool_faults.cpp server.cpp shortages.cpp)
target_include_directories(rdmasio_service_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_options(rdmasio_service_cases INTERFACE LINKER:--wrap=getaddrinfo)
rdmasio_test_suite(service rdmasio_service_cases)

add_test(NAME service.without_rdma COMMAND service_real -t addresses,without_rdma)
set_tests_properties(service.without_rdma PROPERTIES TIMEOUT 300)

# UBSan needs free descriptors for its checks, so the cases that take them all run without it.
set(descriptor_cases "tcp_shortages/*descriptor*")
add_test(NAME service.descriptors COMMAND service_simulated -t ${descriptor_cases})
set(over_tcp -t "tcp_*" -t "!${descriptor_cases}")
add_test(NAME service.over_tcp COMMAND service_simulated ${over_tcp})
set_tests_properties(service.descriptors service.over_tcp PROPERTIES TIMEOUT 300)
if(RDMASIO_SANITIZED_SUITES)
  add_test(NAME service.over_tcp.sanitized COMMAND service_simulated_sanitized ${over_tcp})
  set_tests_properties(service.over_tcp.sanitized PROPERTIES TIMEOUT 300)
  rdmasio_mark_repeats(service.over_tcp)
endif()

# A program of its own, as it replaces operator new.
rdmasio_test_cases(rdmasio_service_allocation_cases allocations.cpp)
target_include_directories(rdmasio_service_allocation_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_link_test_program(service_allocations simulated
  "rdmasio_service_allocation_cases;rdmasio_allocation_count" rdmasio_objects)
add_test(NAME service.allocations COMMAND service_allocations)
set_tests_properties(service.allocations PROPERTIES TIMEOUT 300)

rdmasio_add_guest_test(NAME service.guest.hot_plug TIMEOUT 200 COMMAND service_real -t hot_plug)

# What real devices cannot be made to do.
rdmasio_test_cases(rdmasio_service_fabric_cases on_fabric.cpp)
target_link_libraries(service_simulated PRIVATE rdmasio_service_fabric_cases)

if(RDMASIO_BUILD_SAMPLES)
  set(samples "$<TARGET_FILE_DIR:pooled_echo>")
  add_test(NAME samples.pooled_echo COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/sample" ${samples} ${samples})
  set_tests_properties(samples.pooled_echo PROPERTIES TIMEOUT 120)
endif()
