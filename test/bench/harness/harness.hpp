// What every contestant shares, so that all of them do the same work and are timed alike.
//
// A contestant is one program, started twice: PROGRAM server|client ADDRESS PORT WORKLOAD
// [WAITING [SCALE]], where SCALE multiplies the measured phase.
//
// Set-up
//   1. The server listens, calls announce_listening() and accepts one reliable connection.
//   2. Before it connects or accepts, each end posts `receive_depth` buffers of `message_size`.
//      It posts each again after use, and may put that off for up to `receive_depth / 2` of them.
//   3. For blocks and pages, each end registers `workload::memory_size()` bytes, and the source of
//      the data calls fill_bulk(). The server names its memory in the private data of its accept,
//      or on a `channel` in a message.
//   4. Once connected, the client calls let_accept_finish(). It always sends first.
//
// Phases
//   Each end runs the exchange for `workload::warm_up`, constructs a `meter`, runs the exchange for
//   `workload::measured`, and stops the meter. In each phase an end numbers its messages from 0;
//   stamp_message() writes a message and check_message() checks every one that arrives.
//   A `stream` or `channel` warms up for `workload::growth` more messages, 32 MiB in all, so that
//   its windows have finished growing. The peers' windows are fixed.
//
// Exchanges, for a phase of N = `phase::count`
//   ping-pong  N times: the client sends message i, and the server answers with message i.
//   send       The client sends N messages. After every `credit_interval` of them the server sends
//              one, a credit. With c credits received, the client may have sent
//              `send_depth + c * credit_interval` messages. It finishes on the last credit.
//   write      The client writes N blocks of `block_size`, at most `bulk_depth` at a time. Block i
//              lies at block_offset(phase, i) on both ends. When all have completed it sends
//              message 0, the server answers with message 0, and the client finishes on that.
//   read       The same, with the client reading.
//   flow       The client sends N messages of `workload::size`, one after the other, and the server
//              takes them one by one. It answers the last with message 0, of `message_size`.
//              There is a flow for each power of two from `64B` to `16MiB`. With `-cold` after
//              its name, every contestant's warm-up is one message.
//   write-pages, read-pages
//              N times: the client writes or reads `pages_per_batch` pages of `page_length`, with
//              message i behind them, and the server answers with message i. Page p lies at
//              page_offset(phase, p) on both ends.
//   calls      The client sends N messages, `send_depth` at a time, and the server answers each
//              with itself. UCX, which has no calls, sends N messages one way, and counts N
//              operations. Our calls also play ping-pong, and the flows as replies.
//   beside     A ping-pong, while the client keeps `workload::queued` bytes of batches queued.
//              Before the warm-up it writes the pages of both phases, so that its window has grown.
//              After the measured phase it cancels what is queued. Only a `channel` plays this.
//              Each round trip starts when a batch has just been replaced; that wait is not timed.
//
// Contestants that bring their own flow control set up as they please. The peers among them play
// only ping-pong and flow; blocking.hpp is their main program.
//
// Ending
//   The client disconnects, and the server waits for that: the two may share a processor, where
//   anything else that the server did would be on the client's clock. Then the destination of bulk
//   data calls check_bulk(), and each end calls report().
//
// Unless WAITING says otherwise, both ends sleep whenever they have nothing to do. How requests are
// chained and signalled is the contestant's own business.
#pragma once

#include "harness/command_line.hpp"
#include "harness/meter.hpp"
#include "harness/payload.hpp"
#include "harness/start_up.hpp"
#include "harness/workload.hpp"
