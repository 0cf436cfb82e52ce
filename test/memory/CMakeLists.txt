rdmasio_test_cases(rdmasio_memory_cases limits.cpp pool.cpp registration.cpp)
target_include_directories(rdmasio_memory_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_suite(memory rdmasio_memory_cases)

# Root is exempt from the locked-memory limit until it drops a capability.
set(on_roce "RDMASIO_TEST_ADDRESS=$ROCE_ADDR \"$0\"")
rdmasio_add_guest_test(NAME memory.guest.limits TIMEOUT 200
  COMMAND prlimit --memlock=1048576 setpriv --bounding-set=-ipc_lock
    sh -c "${on_roce} -t limits" $<TARGET_FILE:memory_real>)
rdmasio_add_guest_test(NAME memory.guest.huge_pages TIMEOUT 200
  COMMAND sh -c "trap 'echo 0 >$1' EXIT && echo 3 >$1 && ${on_roce} -t huge_pages"
    $<TARGET_FILE:memory_real> /proc/sys/vm/nr_hugepages)

# What real devices cannot be made to do.
rdmasio_test_cases(rdmasio_memory_fabric_cases on_fabric.cpp)
rdmasio_link_test_program(memory_on_fabric simulated
  "rdmasio_memory_fabric_cases;rdmasio_allocation_count" rdmasio_objects)
target_include_directories(rdmasio_memory_fabric_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
add_test(NAME memory.on_fabric COMMAND memory_on_fabric)
set_tests_properties(memory.on_fabric PROPERTIES
  ENVIRONMENT RDMASIO_TEST_ADDRESS=192.0.2.1 TIMEOUT 300)
