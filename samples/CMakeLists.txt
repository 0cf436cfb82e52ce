set(samples
  echo_server
  echo_client
  echo_server_callbacks
  echo_client_callbacks
  rping_peer
  admission_control
  key_value
  page_transfer
  external_queue_pair
  multicast
  stream_echo
  pooled_echo
  http_server
  monitored_service)

# g++ 12 can inline the operator new of Asio's coroutine frames but not their operator delete, and
# then takes the two for a mismatch.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-mismatched-new-delete>)

foreach(sample IN LISTS samples)
  rdmasio_add_program(${sample} ${sample}.cpp)
endforeach()
target_link_libraries(monitored_service PRIVATE spdlog::spdlog)
