# What happens to a whole process: forks, changes of user, limits and containers. Each case runs in
# a child, so that it is that process's first use of RDMA.
rdmasio_test_cases(rdmasio_process_cases
  causes.cpp
  child.cpp
  credentials.cpp
  forking.cpp
  shortage.cpp
  ../faults/footprint.cpp)
target_include_directories(rdmasio_process_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_link_test_program(process_test real "rdmasio_process_cases;rdmasio_any_socket"
  rdmasio_objects)

foreach(device IN ITEMS ROCE IWARP)
  string(TOLOWER ${device} name)
  rdmasio_add_guest_test(NAME process.${name} TIMEOUT 600
    COMMAND sh -c "RDMASIO_TEST_ADDRESS=$${device}_ADDR exec \"$0\"" $<TARGET_FILE:process_test>)
endforeach()
