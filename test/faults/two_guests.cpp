// A bad link, and a server that stops or vanishes. Each fault meets all three kinds at once.
#include <map>
#include <optional>

#include "faults/peer_process.hpp"
#include "support/duet.hpp"
#include "support/shell.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

constexpr settings watchful{.timeouts = {.keepalive = 5s}};

/// With the default parameters, Soft-RoCE resends for this long.
constexpr auto roce_patience = 3800ms;

using conversations = std::map<kind, std::shared_ptr<conversation>>;

/// Both guests run each test. The first has the server's process, and the second the clients.
class guests : public with_context {
 public:
  void start_server() {
    if (site::here().plays_server) {
      server.reset();
      listens = server.emplace(listens).listens;
    }
    const server_endpoints theirs = exchange(listens);
    listens = site::here().plays_server ? listens : theirs;
  }

  /// Takes `step` in one guest, while the other waits and runs its context.
  void at_server(const std::function<void()>& step) { take_turn(site::here().plays_server, step); }
  void at_clients(const std::function<void()>& step) {
    take_turn(!site::here().plays_server, step);
  }

  /// In the clients' guest, one of each kind that has had its data back once.
  conversations converse(const settings& chosen = {}) {
    if (listens[kind::stream].port() == 0) {
      start_server();
    }
    conversations talks;
    at_clients([&] {
      for (const kind type : kinds) {
        talks[type] = conversation::start(connected(io, type, listens[type], chosen), 1);
        BOOST_TEST(is(talks[type]->advance(io), {}));
      }
    });
    return talks;
  }

  void expect_new_clients_to_work() {
    at_clients([this] {
      std::ranges::for_each(kinds,
                            [this](kind type) { BOOST_TEST(serves(io, type, listens[type])); });
    });
  }

  std::optional<peer_process> server;
  server_endpoints listens;

 private:
  /// The guests talk over the link that is not under test.
  static cue other_link(asio::io_context& io) {
    const std::string link = site::here().interface == "eth0" ? "IWARP" : "ROCE";
    const auto address = [](const std::string& name) {
      const char* const value = std::getenv(name.c_str());
      return at(value != nullptr ? value : "");
    };
    return cue_to_other_guest(io, address(link + "_ADDR"), address(link + "_PEER"));
  }

  server_endpoints exchange(const server_endpoints& ours) {
    restart_watchdog();
    std::optional<server_endpoints> theirs;
    spawn(io, [](cue& other, server_endpoints sent, auto& heard) -> task {
      heard = co_await other.exchange(sent);
    }(other_, ours, theirs));
    io.restart();
    while (!theirs) {
      io.run_one();
    }
    return *theirs;
  }

  void take_turn(bool is_ours, const std::function<void()>& step) {
    exchange(listens);
    if (is_ours) {
      step();
    }
    exchange(listens);
  }

  cue other_ = other_link(io);
};

void restart(conversations& talks, unsigned rounds = UINT_MAX) {
  for (auto& [type, talk] : talks) {
    talk = conversation::start(talk->socket, rounds);
  }
}

void expect_timed_out(asio::io_context& io, conversation& talk, clock::time_point limit) {
  BOOST_TEST(is(talk.finish(io), asio::error::timed_out), talk.socket->diagnostics());
  BOOST_TEST((talk.ended_at < limit + slack));
}

BOOST_FIXTURE_TEST_SUITE(two_guests, guests)

BOOST_AUTO_TEST_CASE(loss_delay_and_reordering_change_no_byte) {
  conversations talks = converse();
  const impaired_link bad("loss 5% delay 5ms 2ms reorder 10%");
  at_clients([&] {
    restart(talks, 10);
    for (const auto& [type, talk] : talks) {
      BOOST_TEST(is(talk->finish(io), {}), type << ": " << talk->socket->diagnostics());
    }
  });
}

BOOST_AUTO_TEST_CASE(connections_outlast_a_short_cut) {
  conversations talks = converse();
  restart(talks);
  const clock::time_point start = clock::now();
  {
    const impaired_link cut("loss 100%");
    at_clients([&] { run_for(io, 500ms); });
  }
  at_clients([&] {
    const bool was_short = clock::now() - start < roce_patience - 600ms;
    for (const auto& [type, talk] : talks) {
      const error_code ec = talk->advance(io, 3);
      BOOST_TEST((!ec || (!was_short && ec != boost::system::errc::bad_message)),
                 type << ": " << talk->socket->diagnostics());
    }
  });
}

// On the wire a host without power is this: not a packet, and later a server that knows nobody.
BOOST_AUTO_TEST_CASE(a_server_that_loses_power_is_timed_out_and_can_come_back) {
  conversations idle = converse(watchful);
  conversations sending = converse(watchful);
  std::optional<impaired_link> cut(std::in_place, "loss 100%");
  at_server([&] { server->kill(); });
  at_clients([&] {
    const clock::time_point start = clock::now();
    restart(sending);
    for (const kind type : {kind::stream, kind::channel}) {
      BOOST_TEST(is(take(io, idle[type]->socket, 1).first, asio::error::timed_out));
      BOOST_TEST((clock::now() < start + watchful.timeouts.keepalive + slack));
      expect_timed_out(io, *sending[type], start + watchful.timeouts.keepalive);
    }
    // A plain connection has no keepalive, and on iWARP it waits for as long as TCP does.
    BOOST_TEST(idle[kind::connection]->socket->is_connected());
    if (!is_iwarp()) {
      expect_timed_out(io, *sending[kind::connection], start + roce_patience);
    }
  });
  cut.reset();
  start_server();
  expect_new_clients_to_work();
  at_clients([&] {
    const auto stale = conversation::start(idle[kind::connection]->socket);
    BOOST_TEST(tells_of_death(kind::connection, stale->finish(io)));
    BOOST_TEST(stale->rounds == 0U);
  });
}

BOOST_AUTO_TEST_CASE(a_stopped_server_is_timed_out_or_waited_for) {
  conversations patient = converse({.timeouts = {.keepalive = 0s}});
  conversations hasty = converse(watchful);
  at_server([&] { server->stop(); });
  at_clients([&] {
    const clock::time_point start = clock::now();
    restart(patient);
    restart(hasty);
    for (const kind type : {kind::stream, kind::channel}) {
      expect_timed_out(io, *hasty[type], start + watchful.timeouts.keepalive);
    }
  });
  at_server([&] { server->resume(); });
  for (const auto& [type, talk] : patient) {
    BOOST_TEST(is(talk->advance(io, 3), {}), type << ": " << talk->socket->diagnostics());
  }
  at_clients([] {});
}

BOOST_AUTO_TEST_CASE(a_server_that_is_killed_in_mid_traffic_is_a_reset) {
  conversations talks = converse();
  restart(talks);
  at_server([&] { server->kill(); });
  const clock::time_point start = clock::now();
  for (const auto& [type, talk] : talks) {
    BOOST_TEST(tells_of_death(type, talk->finish(io)), type << ": " << talk->socket->diagnostics());
    BOOST_TEST((talk->ended_at < start + slack));
  }
  at_clients([&] {
    for (const kind type : kinds) {
      const any_socket client(io, type);
      BOOST_TEST(is(await(io, [&](auto done) { client->connect(listens[type], done); }),
                    asio::error::connection_refused));
    }
  });
}

BOOST_AUTO_TEST_CASE(after_a_change_of_the_network_old_clients_end_and_new_ones_work) {
  const std::string interface = site::here().interface;
  const std::string address = site::here().local.address().to_string() + "/24 dev " + interface;
  const std::string link = "ip link set " + interface;
  const std::string setting = "/conf/" + interface + "/";
  const std::string keep_ipv6 = ">/proc/sys/net/ipv6" + setting + "keep_addr_on_down; ";
  const std::string announce = ">/proc/sys/net/ipv4" + setting + "arp_notify; ";
  // Each of these toggles one bit of the MAC address.
  const std::string new_mac =
      "echo 1 " + announce + "old=$(cat /sys/class/net/" + interface + "/address); " + link +
      " address $(printf %02x $((0x${old%%:*} ^ 4))):${old#*:}; echo 0 " + announce;
  const std::string new_address = "ip address del " + address + "; ip address add " + address;
  const std::string flap =
      "echo 1 " + keep_ipv6 + link + " down; " + link + " up; echo 0 " + keep_ipv6;
  // On Soft-RoCE the flap fails the connection manager's queue pair for good. So does the missing
  // address, if the kernel just then resends what an earlier test left unanswered.
  const auto replace_broken_device = [&] {
    if (!is_iwarp() && shell_succeeds(io, "rdma resource show qp | grep -q 'GSI state ERR'")) {
      server->kill();
      cm_id keeps_watch(io);  // The library lets go of a device while a context uses RDMA.
      keeps_watch.bind({});
      shell(io, "rdma link delete rxe0; rdma link add rxe0 type rxe netdev " + interface);
      server.emplace(listens);
    }
  };
  for (const std::string& change : {new_address, new_mac, new_mac, flap}) {
    conversations talks = converse(watchful);
    at_server([&] { shell(io, change); });
    at_clients([&] {
      restart(talks, 1);
      for (const auto& [type, talk] : talks) {
        const error_code ec = talk->finish(io);
        BOOST_TEST((!ec || ec == asio::error::timed_out || ec == asio::error::host_unreachable ||
                    tells_of_death(type, ec)),
                   change << ": " << type << ": " << ec.message());
      }
    });
    at_server(replace_broken_device);
  }
  expect_new_clients_to_work();
}

BOOST_AUTO_TEST_CASE(an_address_that_nobody_has_is_unreachable) {
  at_clients([&] {
    std::vector<any_socket> clients;
    std::array<outcome, kinds.size()> results;
    for (const kind type : kinds) {
      outcome& result = results.at(clients.size());
      clients.emplace_back(io, type)->connect(site::here().unassigned, result.handler());
    }
    run_until(io, [&] { return std::ranges::all_of(results, &outcome::calls); });
    for (const outcome& each : results) {
      BOOST_TEST(is(each.code, asio::error::host_unreachable));
    }
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
