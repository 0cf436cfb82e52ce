// Which cause an ending gets, from what is known about it.
#include "transport/ending.hpp"

#include "support/test.hpp"

namespace rdmasio::test {
namespace {

using detail::ending_evidence;
using detail::protocol_evidence;

struct row {
  std::string name;
  error_code first;
  ending_evidence rest;
  error_code cause;
  error_code close_status;
};

BOOST_AUTO_TEST_CASE(the_cause_of_each_ending) {
  const error_code eof = asio::error::eof;
  const error_code reset = asio::error::connection_reset;
  const error_code aborted = asio::error::operation_aborted;
  const error_code timed_out = asio::error::timed_out;
  const error_code denied = error::remote_access_denied;
  const error_code removed = error::device_removed;
  const error_code undelivered = error::undelivered;
  const error_code violated = error::protocol_error;
  const diagnostics denied_request{denied};
  const diagnostics unanswered_request{timed_out};
  const diagnostics violation{violated};
  const auto with = [](protocol_evidence protocol) {
    return ending_evidence{.protocol = protocol};
  };

  const std::vector<row> table{
      {"a disconnect", eof, {}, eof, {}},
      {"a disconnect before the sends had arrived",
       eof,
       {.has_unproven_sends = true},
       eof,
       undelivered},
      {"a fault", timed_out, {}, timed_out, timed_out},
      {"a request that failed before the disconnect",
       eof,
       {.failed_request = &denied_request},
       denied,
       denied},
      {"a request that failed before the flush",
       reset,
       {.failed_request = &denied_request},
       denied,
       denied},
      {"a request that the disconnect left unanswered",
       eof,
       {.failed_request = &unanswered_request},
       eof,
       {}},
      {"a request that failed after an abort",
       aborted,
       {.failed_request = &denied_request},
       aborted,
       aborted},
      {"a garbled answer to the delivery read", denied, {.is_delivery_confirmed = true}, eof, {}},
      {"a removal that showed as a disconnect", eof, {.is_device_removed = true}, removed, removed},
      {"a removal that showed as a fault", denied, {.is_device_removed = true}, removed, removed},
      {"a removal after an abort", aborted, {.is_device_removed = true}, aborted, aborted},
      {"a disconnect in the handshake", eof, {.is_handshake = true}, reset, reset},

      {"a disconnect without a close", eof, with({}), reset, reset},
      {"a close", eof, with({.peer_has_closed = true, .peer_has_all = true}), eof, {}},
      {"a close, and then a fault",
       timed_out,
       with({.peer_has_closed = true, .peer_has_all = true}),
       eof,
       {}},
      {"a close with data unread", eof, with({.peer_has_closed = true}), eof, undelivered},
      {"an rsocket's answer to our close",
       eof,
       with({.disconnect_means_close = true, .peer_has_all = true}),
       eof,
       {}},
      {"a fault in place of that answer", reset,
       with({.disconnect_means_close = true, .peer_has_all = true}), reset, reset},
      {"a violation before the close", eof,
       with({.violation = &violation, .peer_has_closed = true}), violated, violated},
      {"a frame that overran its receive", error::message_too_long, with({}), violated, violated},
      {"a dying peer's memory", denied, with({}), reset, reset},
      {"a wrong key of the application", denied, with({.did_one_sided_work = true}), denied,
       denied},
      {"an incompatible server", error::rejected, with({.server_is_incompatible = true}), violated,
       violated},
  };
  for (const row& each : table) {
    BOOST_TEST_INFO_SCOPE(each.name);
    const diagnostics first{each.first};
    ending_evidence evidence = each.rest;
    evidence.first = &first;
    const detail::ending decided = detail::decide_ending(evidence);
    BOOST_TEST(is(decided.code, each.cause));
    BOOST_TEST(is(decided.close_status, each.close_status));
  }
}

}  // namespace
}  // namespace rdmasio::test
