add_library(rdmasio_fabric STATIC
  address.cpp
  async_events.cpp
  call.cpp
  cm_addressing.cpp
  cm_events.cpp
  cm_handshake.cpp
  cm_ids.cpp
  cm_queue_pairs.cpp
  cm_teardown.cpp
  completions.cpp
  control.cpp
  datagrams.cpp
  devices.cpp
  doorbell.cpp
  memory.cpp
  memory_limit.cpp
  multicast.cpp
  names.cpp
  profiles.cpp
  queue_pairs.cpp
  shared_queues.cpp
  transfer.cpp
  windows.cpp
  work_queues.cpp
  world.cpp)
target_compile_features(rdmasio_fabric PUBLIC cxx_std_20)
target_include_directories(rdmasio_fabric PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(rdmasio_fabric PUBLIC RdmaCore::headers Threads::Threads)
target_link_options(rdmasio_fabric INTERFACE LINKER:--wrap=getrlimit LINKER:--wrap=capget)
target_precompile_headers(rdmasio_fabric PRIVATE world.hpp)
rdmasio_strict_warnings(rdmasio_fabric)

add_library(rdmasio_allocation_count OBJECT allocation_count.cpp)
target_compile_features(rdmasio_allocation_count PUBLIC cxx_std_20)
target_include_directories(rdmasio_allocation_count PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
rdmasio_strict_warnings(rdmasio_allocation_count)

find_package(Boost ${RDMASIO_MINIMUM_BOOST} CONFIG REQUIRED COMPONENTS unit_test_framework)
add_executable(rdmasio_fabric_test allocation_test.cpp cm_test.cpp memory_test.cpp
  shared_queues_test.cpp verbs_test.cpp)
target_link_libraries(rdmasio_fabric_test PRIVATE
  rdmasio_allocation_count rdmasio_fabric Boost::unit_test_framework)
target_compile_options(rdmasio_fabric_test PRIVATE -O0)
rdmasio_strict_warnings(rdmasio_fabric_test)
add_test(NAME fabric_self_test COMMAND rdmasio_fabric_test)
set_tests_properties(fabric_self_test PROPERTIES TIMEOUT 60)
