target_sources(rdmasio_objects PRIVATE
  channel.cpp
  channel_core.cpp
  channel_protocol.cpp
  channel_wire.cpp
  frame_receiver.cpp
  frame_pool.cpp
  inbox.cpp
  rendezvous_receive.cpp
  outbox.cpp
)
