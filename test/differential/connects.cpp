// Connecting over a range, binding a client, and endpoints.
#include <boost/beast/core/tcp_stream.hpp>
#include <list>
#include <map>
#include <thread>

#include "differential/sockets.hpp"

namespace rdmasio::test {
namespace {

using asio::ip::tcp;

/// Alibaba's adapters report a vacant port as a rejection.
std::string attempt_line(std::string_view what, const error_code& code) {
  return line(what, code == error::rejected ? asio::error::connection_refused : code);
}

/// A server on a thread of its own, and a list that begins with an address where nobody listens.
template <class Socket>
struct candidates {
  candidates() {
    endpoints = {acceptor_for<Socket>(io, any_port_for<Socket>()).local_endpoint(),
                 listener.local_endpoint()};
    accept_next();
    thread = std::jthread([this] { serving.run(); });
  }
  ~candidates() { serving.stop(); }

  void accept_next() {
    listener.async_accept([this](error_code code, Socket /*closed at once*/) {
      if (!code) {
        accept_next();
      }
    });
  }

  [[nodiscard]] std::string name_of(const tcp::endpoint& reached) const {
    if (reached == endpoints.back()) {
      return "the server";
    }
    return reached == tcp::endpoint() ? "nothing" : "something else";
  }
  [[nodiscard]] std::string name_of(std::list<tcp::endpoint>::iterator reached) {
    return reached == endpoints.end() ? "the end" : name_of(*reached);
  }

  /// Launches `connect(handler)`, and describes its result.
  template <class Connect>
  std::string awaited(Connect connect) {
    std::string result;
    connect([&](error_code code, auto reached) -> void {
      result = attempt_line(name_of(reached), code);
    });
    BOOST_TEST(result.empty());
    run_until(io, [&] { return !result.empty(); });
    return result;
  }

  asio::io_context serving;
  acceptor_for<Socket> listener{serving, any_port_for<Socket>()};
  asio::io_context io;
  std::list<tcp::endpoint> endpoints;
  std::jthread thread;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(connects, clean_slate)

BOOST_AUTO_TEST_CASE(the_first_address_of_a_range_that_works_is_kept) {
  expect_same_from_endpoints([]<class Socket>() -> transcript {
    candidates<Socket> scene;
    std::list<tcp::endpoint>& all = scene.endpoints;
    Socket client(scene.io);
    transcript seen;
    const auto note = [&](const error_code& last, const tcp::endpoint& next) {
      seen.push_back(attempt_line("before " + scene.name_of(next), last));
      return true;
    };
    const auto skip_server = [&](const error_code&, const tcp::endpoint& next) {
      return next != all.back();
    };
    const auto skip_all = [](const error_code&, const tcp::endpoint&) { return false; };
    error_code code;
    const auto keep = [&](auto reached) {
      seen.push_back(attempt_line(scene.name_of(reached), code));
    };
    keep(asio::connect(client, all));
    keep(asio::connect(client, all, note));
    keep(asio::connect(client, all.begin(), all.end()));
    keep(asio::connect(client, all, skip_server, code));
    keep(asio::connect(client, all.begin(), all.end(), skip_all, code));
    keep(asio::connect(client, std::vector<tcp::endpoint>(), code));
    const tcp::endpoint server = all.back();
    const auto found = tcp::resolver(scene.io).resolve(server.address().to_string(),
                                                       std::to_string(server.port()));
    keep(asio::connect(client, found, code));
    if constexpr (!std::is_same_v<Socket, tcp_socket>) {
      BOOST_TEST(asio::connect(client, found.begin())->endpoint() == server);
    }

    seen.push_back(scene.awaited([&](auto then) { asio::async_connect(client, found, then); }));
    seen.push_back(scene.awaited([&](auto then) { asio::async_connect(client, all, note, then); }));
    seen.push_back(
        scene.awaited([&](auto then) { asio::async_connect(client, all, skip_server, then); }));
    seen.push_back(
        scene.awaited([&](auto then) { asio::async_connect(client, all, skip_all, then); }));
    seen.push_back(scene.awaited(
        [&](auto then) { asio::async_connect(client, all.begin(), all.end(), then); }));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_close_between_two_attempts_ends_the_connect) {
  expect_same_from_endpoints([]<class Socket>() -> transcript {
    candidates<Socket> scene;
    Socket client(scene.io);
    // The handlers wait for a context that runs only once the first attempt has failed.
    asio::io_context handlers;
    outcome ended;
    asio::async_connect(client, scene.endpoints, asio::bind_executor(handlers, ended.handler()));
    scene.io.run_for(300ms);
    client.close();
    run_until(scene.io, [&] { return handlers.poll(), ended.calls != 0; });
    return {line("connect", ended.code)};
  });
}

BOOST_AUTO_TEST_CASE(a_beast_stream_connects_over_a_range_within_its_expiry) {
  expect_same_from_endpoints([]<class Socket>() -> transcript {
    candidates<Socket> scene;
    std::conditional_t<std::is_same_v<Socket, tcp_socket>, boost::beast::tcp_stream, Socket> client(
        scene.io);
    transcript seen{scene.name_of(client.connect(scene.endpoints))};
    client.expires_after(1h);
    seen.push_back(scene.awaited([&](auto then) { client.async_connect(scene.endpoints, then); }));
    seen.push_back(
        line("peer", client.socket().remote_endpoint().port() == scene.endpoints.back().port()));
    if constexpr (!std::is_same_v<Socket, tcp_socket>) {
      client.expires_after(0s);
      BOOST_TEST(scene.awaited([&](auto then) { client.async_connect(scene.endpoints, then); }) ==
                 line("nothing", error_code(asio::error::timed_out)));
    }
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_client_is_opened_and_bound_before_it_connects) {
  expect_same_from_endpoints([]<class Socket>() -> transcript {
    candidates<Socket> scene;
    const tcp::endpoint from =
        acceptor_for<Socket>(scene.io, any_port_for<Socket>()).local_endpoint();
    Socket client(scene.io);
    transcript seen{outcome_of("bind", [&](error_code& ec) { client.bind(from, ec); })};
    error_code code;
    client.open(from.protocol());
    seen.push_back(outcome_of("open again", [&](error_code& ec) { client.open(tcp::v4(), ec); }));
    seen.push_back(line("has no port", client.local_endpoint().port()));
    seen.push_back(
        outcome_of("peer", [&](error_code& ec) { std::ignore = client.remote_endpoint(ec); }));
    seen.push_back(attempt_line("connect", client.connect(scene.endpoints.front(), code)));
    seen.push_back(line("still open", client.is_open()));
    client.close();
    seen.push_back(attempt_line(
        "connect",
        wait_for(scene.io, client.async_connect(scene.endpoints.front(), asio::deferred))));
    seen.push_back(line("opened by the connect", client.is_open()));
    client = Socket(scene.io, from);
    seen.push_back(line("bound", client.local_endpoint() == from));
    client.connect(scene.endpoints.back());
    seen.push_back(line("from its port", client.local_endpoint().port() == from.port()));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(an_endpoint_goes_wherever_asios_does) {
  const tcp::endpoint theirs(asio::ip::make_address("192.0.2.7"), 80);
  endpoint ours(tcp::v4(), 80);
  BOOST_TEST(ours == make_endpoint(":80"));
  BOOST_TEST((ours != theirs && ours < theirs && theirs >= ours));
  ours.address(theirs.address());
  BOOST_TEST((ours == theirs && theirs == ours && ours.protocol() == tcp::v4()));
  const std::map<tcp::endpoint, int> table{{theirs, 1}};
  BOOST_TEST(table.at(ours) == 1);
  BOOST_TEST((endpoint(tcp::v6(), 1).protocol() == tcp::v6()));
  BOOST_TEST(endpoint(asio::ip::basic_resolver_entry<tcp>(theirs, "host", "http")) == ours);

  const endpoint native = make_endpoint("ib:[fe80::1]:7471");
  BOOST_TEST(native != theirs);
  BOOST_TEST(is(failure_of([&] { std::ignore = table.at(native); }).code,
                asio::error::address_family_not_supported));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
