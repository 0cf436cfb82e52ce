# Faults that users of other RDMA libraries have met, for `connection`, `stream` and `channel`.
rdmasio_test_cases(rdmasio_any_socket any_socket.cpp traffic.cpp)

rdmasio_test_cases(rdmasio_fault_cases pressure.cpp teardown.cpp)
target_sources(rdmasio_fault_cases INTERFACE $<TARGET_OBJECTS:rdmasio_any_socket>)
rdmasio_test_suite(faults rdmasio_fault_cases)

# The rest needs a kernel: processes to kill, and links to cut.
add_executable(faults_peer peer.cpp ../support/backend_real.cpp)
target_link_libraries(faults_peer PRIVATE
  rdmasio_any_socket rdmasio_test_support rdmasio_objects RdmaCore::rdmacm RdmaCore::ibverbs)
target_precompile_headers(faults_peer REUSE_FROM rdmasio_test_support)
rdmasio_strict_warnings(faults_peer)

rdmasio_test_cases(rdmasio_guest_fault_cases
  footprint.cpp
  peer_process.cpp
  processes.cpp
  resources.cpp
  two_guests.cpp)
rdmasio_test_program(faults_in_guests real "rdmasio_guest_fault_cases;rdmasio_any_socket")
add_dependencies(faults_in_guests faults_peer)

foreach(device IN ITEMS ROCE IWARP)
  string(TOLOWER ${device} name)
  set(here "RDMASIO_TEST_ADDRESS=$${device}_ADDR")
  set(program $<TARGET_FILE:faults_in_guests>)
  rdmasio_add_guest_test(NAME faults.processes.${name} TIMEOUT 400
    COMMAND sh -c "${here} exec \"$0\" -t processes" ${program})
  # Root is otherwise exempt from the locked-memory limit. What malloc keeps for each thread would
  # count as in use, and hide a small leak. The time allows for 10,000 cycles.
  set(exact_heap GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1)
  rdmasio_add_guest_test(NAME faults.resources.${name} TIMEOUT 1500
    COMMAND prlimit --memlock=1073741824 setpriv --bounding-set=-ipc_lock
      sh -c "${here} ${exact_heap} exec \"$0\" -t resources" ${program})
  rdmasio_add_guest_test(NAME faults.two_guests.${name} PAIR TIMEOUT 400
    COMMAND sh -c "${here} RDMASIO_TEST_PEER=$${device}_PEER exec \"$0\" -t two_guests" ${program})
endforeach()
