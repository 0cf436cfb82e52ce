rdmasio_test_cases(rdmasio_monitoring_cases calls.cpp connections.cpp logs.cpp)
rdmasio_test_suite(monitoring rdmasio_monitoring_cases)

# With a loopback address the same cases run over TCP, on a host that has no RDMA.
rdmasio_add_host_test(monitoring.over_tcp monitoring_real 127.0.0.1)

rdmasio_test_cases(rdmasio_monitoring_fabric_cases on_fabric.cpp parts.cpp)
target_include_directories(rdmasio_monitoring_fabric_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(monitoring_parts simulated rdmasio_monitoring_fabric_cases)
rdmasio_add_host_test(monitoring.parts monitoring_parts 192.0.2.1)

add_test(NAME monitoring.documented_events
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/documented-events" "${PROJECT_SOURCE_DIR}")

if(RDMASIO_BUILD_SAMPLES)
  set(samples "$<TARGET_FILE_DIR:monitored_service>")
  add_test(NAME samples.monitored_service
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/sample" ${samples} "${PROJECT_SOURCE_DIR}/build/tools")
  set_tests_properties(samples.monitored_service PROPERTIES TIMEOUT 120)
endif()
