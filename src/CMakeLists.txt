# The objects name no rdma-core library, so that the tests can link them to the simulated fabric.
add_library(rdmasio_objects OBJECT
  core/address_text.cpp
  core/blocking_call.cpp
  core/cancel_link.cpp
  core/context.cpp
  core/core.cpp
  core/deadline.cpp
  core/descriptor_watch.cpp
  core/diagnostics.cpp
  core/endpoint.cpp
  core/error.cpp
  core/failure.cpp
  core/helper_pool.cpp
  core/interruption.cpp
  core/log.cpp
  core/loop.cpp
  core/loop_service.cpp
  core/recycler.cpp
  core/timeout.cpp
  verbs/completion_channel.cpp
  verbs/completion_queue.cpp
  verbs/device.cpp
  verbs/device_monitor.cpp
  verbs/device_registry.cpp
  verbs/device_state.cpp
  verbs/device_watch.cpp
  verbs/locked_memory.cpp
  verbs/memory_region.cpp
  verbs/protection_domain.cpp
  verbs/queue_link.cpp
  verbs/queue_pair.cpp
  verbs/queue_pair_factory.cpp
  verbs/receive_queue.cpp
  verbs/remote_buffer.cpp
  verbs/removal_watch.cpp
  verbs/send_queue.cpp
  verbs/transfers.cpp
  verbs/work_status.cpp
  cm/acceptor.cpp
  cm/cm_id.cpp
  cm/cm_id_core.cpp
  cm/connection_request.cpp
  cm/event_channel.cpp
  cm/handshake.cpp
  cm/id_facts.cpp
  cm/local_addresses.cpp
  cm/managed_id_commands.cpp
  cm/managed_id_events.cpp
  cm/path_record.cpp
  cm/rejection.cpp
  cm/request_queue.cpp
  cm/resolver.cpp
  cm/transitions.cpp
  transport/address_cache.cpp
  transport/connection.cpp
  transport/connection_ending.cpp
  transport/connection_handshake.cpp
  transport/datagram_core.cpp
  transport/datagram_peer.cpp
  transport/datagram_queue.cpp
  transport/datagram_socket.cpp
  transport/multicast_groups.cpp
)
set_target_properties(rdmasio_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(rdmasio_objects PUBLIC cxx_std_20)
target_compile_options(rdmasio_objects PRIVATE -fno-semantic-interposition)
target_include_directories(rdmasio_objects
  PUBLIC "${PROJECT_SOURCE_DIR}/include"
  PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(rdmasio_objects
  PUBLIC Boost::headers RdmaCore::headers Threads::Threads
  PRIVATE spdlog::spdlog)
target_precompile_headers(rdmasio_objects PRIVATE
  <boost/asio/io_context.hpp>
  <boost/asio/posix/stream_descriptor.hpp>
  <boost/asio/ip/basic_endpoint.hpp>
  <boost/asio/deferred.hpp>
  <boost/intrusive/list.hpp>
  <spdlog/fmt/fmt.h>)
rdmasio_strict_warnings(rdmasio_objects)

add_library(rdmasio $<TARGET_OBJECTS:rdmasio_objects>)
add_library(rdmasio::rdmasio ALIAS rdmasio)
set_target_properties(rdmasio PROPERTIES
  LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})
target_compile_features(rdmasio PUBLIC cxx_std_20)
target_include_directories(rdmasio PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(rdmasio
  PUBLIC Boost::headers RdmaCore::rdmacm RdmaCore::ibverbs Threads::Threads
  PRIVATE spdlog::spdlog)
