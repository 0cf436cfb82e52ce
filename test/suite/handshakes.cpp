#include <list>

#include "support/duet.hpp"

namespace rdmasio::test {
namespace {

using asio::experimental::awaitable_operators::operator&&;

private_data_limits limits_on(transport over) {
  return over == transport::iwarp ? private_data_limits{251, 251, 251}
                                  : private_data_limits{56, 196, 148};
}

task accept_and_wait(connection_request request) {
  connection link(std::move(request));
  co_await link.async_accept();
  co_await link.async_wait_disconnect();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(two_sided)
BOOST_FIXTURE_TEST_SUITE(handshakes, with_context)

BOOST_AUTO_TEST_CASE(both_ends_agree_on_the_endpoints) {
  connected_duet(
      io,
      [](end& self) -> task {
        const endpoint clients_own = co_await self.other.exchange(self.link.local_endpoint());
        BOOST_TEST(self.link.remote_endpoint() == clients_own);
        BOOST_TEST(self.link.local_endpoint().address() == site::here().local.address());
      },
      [](end& self) -> task {
        const endpoint servers_own = co_await self.other.exchange(self.link.local_endpoint());
        BOOST_TEST(self.link.remote_endpoint() == servers_own);
        BOOST_TEST(self.link.native_handle() != nullptr);
        BOOST_TEST(self.link.native_queue_pair() != nullptr);
      });
}

BOOST_AUTO_TEST_CASE(private_data_travels_up_to_its_limit_and_excess_is_refused) {
  duet(
      io,
      [](acceptor& listener, cue& /*other*/) -> task {
        connection_request request = co_await listener.async_next_request();
        const private_data_limits most = request.max_private_data();
        BOOST_TEST((most == limits_on(request.device().transport())));
        BOOST_TEST(text_of(request.private_data()) == pattern(most.connect, 1));
        const std::string excess = pattern(most.reject + 1);
        const diagnostics refusal = failure_of([&] { request.reject(asio::buffer(excess)); });
        BOOST_TEST(is(refusal.code, error::private_data_too_long));
        const std::string reason = pattern(most.reject, 2);
        co_await request.async_reject(asio::buffer(reason));
        BOOST_TEST(!request);

        connection link(co_await listener.async_next_request());
        BOOST_TEST(unpadded(link.private_data()) == "x");
        const std::string welcome = pattern(most.accept + 1, 3);
        const error_code ec = co_await code_of(link.async_accept(asio::buffer(welcome)));
        BOOST_TEST(is(ec, error::private_data_too_long));
        co_await link.async_accept(asio::buffer(welcome, most.accept));
        co_await link.async_wait_disconnect();
      },
      [this](endpoint where, cue& /*other*/) -> task {
        connection link(io);
        const std::string far_too_much = pattern(256);
        error_code ec = co_await code_of(link.async_connect(where, asio::buffer(far_too_much)));
        BOOST_TEST(is(ec, error::private_data_too_long));
        const private_data_limits most = link.max_private_data();
        BOOST_TEST(mentions(link.diagnostics(), "is " + std::to_string(most.connect)));
        const std::string data = pattern(most.connect + 1, 1);
        ec = co_await code_of(link.async_connect(where, asio::buffer(data)));
        BOOST_TEST(is(ec, error::private_data_too_long));

        ec = co_await code_of(link.async_connect(where, asio::buffer(data, most.connect)));
        BOOST_TEST(is(ec, error::rejected));
        BOOST_TEST(text_of(link.rejection().data()) == pattern(most.reject, 2));

        co_await link.async_connect(where, asio::buffer("x", 1));
        BOOST_TEST(text_of(link.private_data()) == pattern(most.accept, 3));
        BOOST_TEST(!link.rejection());
        co_await link.async_disconnect();
      });
}

BOOST_AUTO_TEST_CASE(refusal_silence_and_no_listener_can_be_told_apart) {
  duet(
      io,
      [](acceptor& listener, cue& other) -> task {
        connection_request request = co_await listener.async_next_request();
        request.reject(asio::buffer("go away", 7));
        request = co_await listener.async_next_request();
        request = connection_request();
        co_await other.meet();
        listener.close();
        co_await other.meet();
      },
      [this](endpoint where, cue& other) -> task {
        connection link(io);
        error_code ec = co_await code_of(link.async_connect(where));
        BOOST_TEST(is(ec, error::rejected));
        BOOST_TEST((link.rejection().refused_by() == refuser::application));
        BOOST_TEST(unpadded(link.rejection().data()) == "go away");
        BOOST_TEST(link.rejection().transport() == link.domain().device().transport());

        ec = co_await code_of(link.async_connect(where));
        BOOST_TEST(is(ec, error::rejected));
        BOOST_TEST((link.rejection().refused_by() == refuser::unknown));

        std::tie(ec) = co_await link.async_connect(where, timeout(300ms, checked));
        BOOST_TEST(is(ec, asio::error::timed_out));
        BOOST_TEST(!link.rejection());
        co_await other.meet();
        co_await other.meet();

        ec = co_await code_of(link.async_connect(where));
        if (link.domain().device().name() == "erdma_0") {
          // Its driver reports a closed port like a dropped request.
          BOOST_TEST(is(ec, error::rejected));
          BOOST_TEST((link.rejection().refused_by() == refuser::unknown));
          co_return;
        }
        BOOST_TEST(is(ec, asio::error::connection_refused));
        BOOST_TEST(link.rejection().nobody_listens());
        BOOST_TEST((link.rejection().refused_by() == refuser::stack));
      });
}

BOOST_AUTO_TEST_CASE(what_was_lent_stays_lent_over_a_failed_connect) {
  duet(
      io,
      [](acceptor& listener, cue& other) -> task {
        (co_await listener.async_next_request()).reject();
        connection link(co_await listener.async_next_request());
        post_receives(link, 1);
        co_await link.async_accept();
        co_await other.meet();
        co_await link.async_receive();
        co_await link.async_send(asio::buffer("answer"));
        co_await link.async_wait_disconnect();
      },
      [this](endpoint where, cue& other) -> task {
        connection link(io);
        co_await link.async_resolve(where);
        post_receives(link, 1);
        const error_code ec = co_await code_of(link.async_connect(where));
        BOOST_TEST(is(ec, error::rejected));
        co_await link.async_connect(where);
        co_await other.meet();
        co_await link.async_send(asio::buffer("question"));
        const received answer = co_await link.async_receive();
        BOOST_TEST(unpadded(answer.data()) == "answer");
        co_await link.async_disconnect();
      });
}

BOOST_AUTO_TEST_CASE(an_unanswered_request_delays_no_other_and_times_out_by_itself) {
  duet(
      io,
      [](acceptor& listener, cue& other) -> task {
        connection ignored(co_await listener.async_next_request());
        co_await other.meet();
        co_await accept_and_wait(co_await listener.async_next_request());
        co_await other.meet();
      },
      [this](endpoint where, cue& other) -> task {
        const connection_options impatient{.timeouts = {.handshake = 3s}};
        connection waiting(io, impatient);
        outcome first;
        waiting.async_connect(where, first.handler());
        co_await other.meet();
        connection link(io);
        co_await link.async_connect(where);
        BOOST_TEST(first.calls == 0);
        co_await link.async_disconnect();
        co_await until([&first] { return first.calls == 1; });
        BOOST_TEST(is(first.code, asio::error::timed_out));
        BOOST_TEST(mentions(waiting.diagnostics(), "timeouts.handshake"));
        co_await other.meet();
      });
}

BOOST_AUTO_TEST_CASE(a_client_that_has_left_costs_the_server_one_error) {
  duet(
      io,
      [](acceptor& listener, cue& other) -> task {
        connection early(co_await listener.async_next_request());
        connection_request late = co_await listener.async_next_request();
        co_await other.meet();
        co_await other.meet();
        connection built_afterwards(std::move(late));
        for (connection* link : {&early, &built_afterwards}) {
          post_receives(*link, 1);
          error_code ec = co_await code_of(link->async_accept());
          if (!ec) {
            // iWARP cannot take a request back.
            BOOST_TEST(link->domain().device().transport() == transport::iwarp);
            ec = co_await code_of(link->async_receive());
          }
          BOOST_TEST((ec == asio::error::connection_aborted || ec == asio::error::eof),
                     ec.message());
        }
      },
      [this](endpoint where, cue& other) -> task {
        std::array links{connection(io), connection(io)};
        for (connection& link : links) {
          link.async_connect(where, asio::detached);
        }
        co_await other.meet();
        for (connection& link : links) {
          link.close();
        }
        co_await other.meet();
      });
}

BOOST_AUTO_TEST_CASE(clients_beyond_the_bound_are_rejected_until_there_is_room) {
  duet(
      io,
      [this](acceptor& listener, cue& other) -> task {
        co_await other.meet();
        BOOST_TEST(counters_of(io.get_executor()).requests_over_limit == 3U);
        connection_request first = co_await listener.async_next_request();
        connection_request second = co_await listener.async_next_request();
        co_await (accept_and_wait(std::move(first)) && accept_and_wait(std::move(second)));
        co_await accept_and_wait(co_await listener.async_next_request());
      },
      [this](endpoint where, cue& other) -> task {
        std::list<connection> links;
        int rejected = 0;
        int connected = 0;
        for (int i = 0; i < 5; ++i) {
          links.emplace_back(io).async_connect(where, [&](error_code ec) {
            BOOST_TEST((!ec || ec == error::rejected), ec.message());
            ++(ec ? rejected : connected);
          });
        }
        co_await until([&rejected] { return rejected == 3; });
        co_await other.meet();
        co_await until([&connected] { return connected == 2; });
        for (connection& each : links) {
          co_await each.async_disconnect(checked);
        }
        co_await links.front().async_connect(where);
        co_await links.front().async_disconnect();
      },
      {.max_pending = 2});
}

BOOST_AUTO_TEST_CASE(many_clients_connect_side_by_side_and_send_at_once) {
  static constexpr unsigned clients = 40;
  duet(
      io,
      [this](acceptor& listener, cue& /*other*/) -> task {
        unsigned served = 0;
        const auto serve = [&served](connection link) -> task {
          post_receives(link, 1);
          co_await link.async_accept();
          const received message = co_await link.async_receive();
          co_await link.async_send(message.data());
          co_await link.async_wait_disconnect();
          ++served;
        };
        for (unsigned i = 0; i < clients; ++i) {
          spawn(io, serve(connection(co_await listener.async_next_request())));
        }
        co_await until([&served] { return served == clients; });
      },
      [this](endpoint where, cue& /*other*/) -> task {
        unsigned answered = 0;
        const auto ask = [&](unsigned number) -> task {
          connection link(io);
          co_await link.async_resolve(where);
          post_receives(link, 1);
          co_await link.async_connect(where);
          const std::string question = pattern(20, number);
          co_await link.async_send(asio::buffer(question));
          const received answer = co_await link.async_receive();
          BOOST_TEST(text_of(answer.data()) == question);
          co_await link.async_disconnect();
          ++answered;
        };
        for (unsigned i = 0; i < clients; ++i) {
          spawn(io, ask(i));
        }
        co_await until([&answered] { return answered == clients; });
      });
}

BOOST_AUTO_TEST_CASE(reads_are_refused_when_the_peer_offers_no_depth) {
  link_options options;
  options.server.parameters.incoming_reads = 0;
  connected_duet(
      io, [](end& self) -> task { co_await self.link.async_receive(); },
      [](end& self) -> task {
        const error_code ec = co_await code_of(self.link.async_read(self.memory, self.theirs));
        if (self.link.capabilities().reads) {
          // Soft-iWARP's server raises its depth to the client's.
          BOOST_TEST(self.link.domain().device().transport() == transport::iwarp);
          BOOST_TEST(is(ec, {}));
        } else {
          BOOST_TEST(is(ec, error::not_supported));
          BOOST_TEST(mentions(self.link.diagnostics(), "incoming_reads"));
        }
        co_await self.link.async_send(asio::buffer("still usable"));
        BOOST_TEST(self.link.is_connected());
      },
      options);
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
