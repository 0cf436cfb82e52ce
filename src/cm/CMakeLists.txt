target_sources(rdmasio_objects PRIVATE
  acceptor.cpp
  cm_id.cpp
  cm_id_core.cpp
  connection_request.cpp
  dialect.cpp
  event_channel.cpp
  handshake.cpp
  id_facts.cpp
  local_addresses.cpp
  managed_id_commands.cpp
  managed_id_events.cpp
  path_record.cpp
  rejection.cpp
  request_queue.cpp
  resolver.cpp
  transitions.cpp
)
