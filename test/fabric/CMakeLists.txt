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
  multicast.cpp
  names.cpp
  queue_pairs.cpp
  transfer.cpp
  work_queues.cpp
  world.cpp)
target_compile_features(rdmasio_fabric PUBLIC cxx_std_20)
target_include_directories(rdmasio_fabric PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(rdmasio_fabric PUBLIC RdmaCore::headers Threads::Threads)
rdmasio_strict_warnings(rdmasio_fabric)
