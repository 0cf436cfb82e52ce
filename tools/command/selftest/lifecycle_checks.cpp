// Rejection, cancellation, and each way of ending, for the three reliable types.
#include "selftest/checks.hpp"
#include "selftest/transfers.hpp"
#include "selftest/worker.hpp"

namespace rdmasio::command::selftest {
namespace {

template <class Socket>
constexpr bool is_connection = std::is_same_v<Socket, connection>;

template <class Socket>
task reject(side& me) {
  const std::string reason = pattern(100, 1);
  if (me.is_client()) {
    me.step("connect to a server that rejects");
    auto& link = make_client<Socket>(me);
    const endpoint server = co_await me.server_endpoint();
    co_await expect_error(link.async_connect(server, use_awaitable), error::rejected);
    expect_bytes(asio::buffer(unpadded(link.rejection().data())), reason);
    expect(link.rejection().refused_by() == refuser::application,
           "the rejection is not put down to the application: {}", link.rejection().message());
  } else {
    me.step("reject");
    connection_request request = co_await wait_for_request<Socket>(me);
    request.reject(asio::buffer(reason));
  }
}

task no_listener(side& me) {
  me.step("connect to a port where nobody listens");
  if (me.is_client()) {
    auto& link = make_client<connection>(me);
    const endpoint server = co_await me.server_endpoint();
    const error_code outcome = co_await error_of(link.async_connect(server, use_awaitable));
    // An iWARP adapter that we do not know may report a closed port like a dropped request.
    const bool is_ambiguous = me.transport() == transport::iwarp &&
                              !me.traits().reset_means_no_listener && outcome == error::rejected;
    expect(outcome == asio::error::connection_refused || is_ambiguous, R"(the outcome is "{}")",
           outcome.message());
  } else {
    auto& placeholder = me.make<cm_id>(me.executor());
    placeholder.bind(me.local());
    me.tell(std::to_string(placeholder.local_endpoint().port()));
  }
}

task connect_unanswered(connection& link, endpoint server) {
  co_await link.async_connect(server, use_awaitable);
  expect(false, "it connected, though the server did not accept");
}

/// The connect is cancelled only once the server holds the request.
task cancel_connect(side& me) {
  me.step("cancel a connect");
  if (me.is_client()) {
    auto& link = make_client<connection>(me);
    const endpoint server = co_await me.server_endpoint();
    co_await either(connect_unanswered(link, server), me.barrier());
    co_await me.barrier();
  } else {
    const connection_request held = co_await wait_for_request<connection>(me);
    co_await me.barrier();
    co_await me.barrier();
  }
  connection& second = *co_await establish<connection>(me);
  co_await round_trip(me, second);
}

template <class Socket>
task cancel_receive(side& me) {
  Socket& link = *co_await establish<Socket>(me);
  me.step("cancel a receive");
  constexpr std::chrono::milliseconds limit{20};
  co_await expect_error(within(limit, "receive", expect_error(receive_bytes(link, 1), {})),
                        asio::error::timed_out);
  co_await me.barrier();
  co_await round_trip(me, link);
}

template <class Socket>
task expect_eof(side& me, Socket& link) {
  me.step("wait for the end");
  return expect_error(receive_bytes(link, 1), asio::error::eof);
}

/// Each side in turn sends and ends at once. The other gets the bytes, and then the end.
template <class Socket>
task orderly_close(side& me) {
  for (const role closer : {role::client, role::server}) {
    Socket& link = *co_await establish<Socket>(me);
    co_await round_trip(me, link);
    co_await transfer(me, link, closer, 5000);
    if (!me.is(closer)) {
      co_await expect_eof(me, link);
    } else if constexpr (is_connection<Socket>) {
      me.step("disconnect");
      co_await link.async_disconnect(use_awaitable);
    } else {
      me.step("close");
      co_await link.async_close(use_awaitable);
    }
  }
}

template <class Socket>
task background_close(side& me) {
  Socket& link = *co_await establish<Socket>(me);
  co_await transfer(me, link, role::client, 5000);
  if (me.is_client()) {
    link.close();
  } else {
    co_await expect_eof(me, link);
  }
}

task half_close(side& me) {
  stream& link = *co_await establish<stream>(me);
  co_await transfer(me, link, role::client, 5000);
  if (me.is_client()) {
    link.shutdown(stream::shutdown_send);
  } else {
    co_await expect_eof(me, link);
  }
  co_await transfer(me, link, role::server, 5000);
}

/// Most devices give a plain connection no way to tell an abortive end from an orderly one.
template <class Socket>
task expect_abortive_ending(side& me, Socket& link) {
  me.step("wait for the end");
  const error_code outcome = co_await error_of(receive_bytes(link, 1));
  expect(outcome == asio::error::connection_reset ||
             (is_connection<Socket> && outcome == asio::error::eof),
         R"(the outcome is "{}")", outcome.message());
}

template <class Socket>
asio::awaitable<Socket*> idle_socket(side& me) {
  Socket* const link = co_await establish<Socket>(me);
  co_await round_trip(me, *link);
  if constexpr (is_connection<Socket>) co_await link->async_flush(use_awaitable);
  co_await me.barrier();
  co_return link;
}

template <class Socket>
task abortive_close(side& me) {
  Socket& link = *co_await idle_socket<Socket>(me);
  if (me.is_client()) {
    co_await expect_abortive_ending(me, link);
  } else if constexpr (is_connection<Socket>) {
    link.close();
  } else {
    link.abort();
  }
}

/// The server's process ends without closing anything, as in a crash.
template <class Socket>
task peer_exit(side& me) {
  Socket& link = *co_await idle_socket<Socket>(me);
  if (!me.is_client()) exit_with({status::pass});
  co_await expect_abortive_ending(me, link);
}

}  // namespace

check_list lifecycle_checks() {
  return {{"connection.reject", reject<connection>},
          {"connection.no_listener", no_listener},
          {"connection.cancel_connect", cancel_connect},
          {"connection.cancel_receive", cancel_receive<connection>},
          {"connection.disconnect", orderly_close<connection>},
          {"connection.abort", abortive_close<connection>},
          {"connection.peer_exit", peer_exit<connection>, true},
          {"channel.reject", reject<channel>},
          {"channel.cancel_receive", cancel_receive<channel>},
          {"channel.close", orderly_close<channel>},
          {"channel.background_close", background_close<channel>},
          {"channel.abort", abortive_close<channel>},
          {"channel.peer_exit", peer_exit<channel>, true},
          {"stream.reject", reject<stream>},
          {"stream.cancel_receive", cancel_receive<stream>},
          {"stream.shutdown", half_close},
          {"stream.close", orderly_close<stream>},
          {"stream.background_close", background_close<stream>},
          {"stream.abort", abortive_close<stream>},
          {"stream.peer_exit", peer_exit<stream>, true}};
}

}  // namespace rdmasio::command::selftest
