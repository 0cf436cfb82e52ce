rdmasio_test_cases(rdmasio_service_cases addresses.cpp any_stream.cpp any_stream_parity.cpp
  pool.cpp server.cpp)
target_include_directories(rdmasio_service_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_suite(service rdmasio_service_cases)

add_test(NAME service.without_rdma COMMAND service_real -t addresses,without_rdma)
set_tests_properties(service.without_rdma PROPERTIES TIMEOUT 300)

rdmasio_add_guest_test(NAME service.guest.hot_plug TIMEOUT 200 COMMAND service_real -t hot_plug)

# What real devices cannot be made to do.
rdmasio_test_cases(rdmasio_service_fabric_cases on_fabric.cpp)
target_link_libraries(service_simulated PRIVATE rdmasio_service_fabric_cases)

if(RDMASIO_BUILD_SAMPLES)
  set(samples "$<TARGET_FILE_DIR:pooled_echo>")
  add_test(NAME samples.pooled_echo COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/sample" ${samples} ${samples})
  set_tests_properties(samples.pooled_echo PROPERTIES TIMEOUT 120)
endif()
