// The two points at which the ends must wait for each other before any data moves.
#pragma once

namespace rdmasio::bench {

// Prints the line on which the driver starts the client.
void announce_listening();

// Blocks briefly. Soft-iWARP replies to a connect before it reads from the socket, and a first
// message that arrives in between stays unread. The threads that served the handshake end in this
// time too, as they would in a longer run.
void let_accept_finish();

}  // namespace rdmasio::bench
