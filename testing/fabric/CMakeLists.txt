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
  dead_peers.cpp
  devices.cpp
  doorbell.cpp
  links.cpp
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
set_target_properties(rdmasio_fabric PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(rdmasio_fabric PUBLIC cxx_std_20)
target_include_directories(rdmasio_fabric PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(rdmasio_fabric PUBLIC RdmaCore::headers Threads::Threads)
target_link_options(rdmasio_fabric INTERFACE LINKER:${rdmasio_fabric_wraps})
target_precompile_headers(rdmasio_fabric PRIVATE world.hpp)
rdmasio_strict_warnings(rdmasio_fabric)
