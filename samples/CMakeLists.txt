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

foreach(sample IN LISTS samples)
  rdmasio_add_program(${sample} ${sample}.cpp)
endforeach()
target_link_libraries(monitored_service PRIVATE spdlog::spdlog)
