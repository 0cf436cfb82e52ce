rdmasio_test_cases(rdmasio_channel_cases
  batches.cpp ends.cpp flow.cpp keys.cpp manual_example.cpp messages.cpp offers.cpp slow_link.cpp)
target_include_directories(rdmasio_channel_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_suite(channel rdmasio_channel_cases PAIR)

foreach(device IN ITEMS ROCE IWARP)
  string(TOLOWER ${device} name)
  set(addresses "RDMASIO_TEST_ADDRESS=$${device}_ADDR RDMASIO_TEST_PEER=$${device}_PEER")
  rdmasio_add_guest_test(NAME channel.slow_link.${name} PAIR TIMEOUT 400
    COMMAND sh -c "${addresses} exec \"$0\" -t slow_link" $<TARGET_FILE:channel_real>)
endforeach()

# Root is exempt from the locked-memory limit until it drops a capability.
rdmasio_add_guest_test(NAME channel.guest.usual_limit TIMEOUT 300
  COMMAND prlimit --memlock=8388608 setpriv --bounding-set=-ipc_lock
    sh -c "RDMASIO_TEST_ADDRESS=$ROCE_ADDR exec \"$0\" -t usual_limit" $<TARGET_FILE:channel_real>)

rdmasio_test_cases(rdmasio_channel_fabric_cases ends.cpp on_fabric.cpp)
target_include_directories(rdmasio_channel_fabric_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(channel_on_fabric simulated rdmasio_channel_fabric_cases)
rdmasio_add_host_test(channel.on_fabric channel_on_fabric 192.0.2.1)

rdmasio_test_cases(rdmasio_channel_protocol_cases protocol.cpp schedules.cpp)
target_include_directories(rdmasio_channel_protocol_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(channel_protocol simulated rdmasio_channel_protocol_cases)
rdmasio_add_host_test(channel.protocol channel_protocol)

if(RDMASIO_BUILD_SAMPLES)
  rdmasio_add_guest_test(NAME samples.page_transfer TIMEOUT 300
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/page-transfer" "$<TARGET_FILE_DIR:page_transfer>")
endif()
