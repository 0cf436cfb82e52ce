target_sources(rdmasio_objects PRIVATE
  channel.cpp
  channel_core.cpp
  channel_protocol.cpp
  channel_wire.cpp
  frame_area.cpp
  frame_pool.cpp
  frame_receiver.cpp
  frame_writer.cpp
  inbox.cpp
  incoming_offers.cpp
  large_message.cpp
  offer_ledger.cpp
  outbox.cpp
  receive_window.cpp
  revocations.cpp
  transfer_queue.cpp
)
