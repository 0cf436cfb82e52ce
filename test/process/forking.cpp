// A forked child harms none of its parent's connections, fails at once with those that it has
// inherited, and can make its own.
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "faults/footprint.hpp"
#include "process/child.hpp"
#include "support/captured_log.hpp"
#include "support/link.hpp"

namespace rdmasio::test {
namespace {

constexpr std::string_view forked = "this process was forked";

bool is_inheritance(const diagnostics& cause) {
  return cause.code == error::wrong_state && static_cast<bool>(mentions(cause, forked));
}

/// One of everything that has an object in the kernel.
struct holdings {
  explicit holdings(asio::io_context& io) : pool(io), monitor(io, device_here(io)), plain(io) {
    for (const kind type : kinds) {
      const echo_server& server = servers.emplace_back(io, type);
      clients.push_back(connected(io, type, server.where()));
    }
    own_domain = protection_domain(plain.client.domain().device());
    region = plain.server.domain().allocate(4096);
    put(region, "granted");
    window = plain.server.grant(region, remote_access::read);
    pooled = pool.try_acquire(plain.client.domain());
    if (!is_iwarp()) {
      member.emplace(io, site::here().local)
          .async_join(at("239.0.74.72"), membership::send_and_receive,
                      [this](error_code, datagram_peer all) { group = all; });
      run_until(io, [this] { return group.has_value(); });
    }
  }

  void expect_to_work(asio::io_context& io) {
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      BOOST_TEST(is(conversation::start(clients[i], 2)->finish(io), {}), kinds.at(i));
      BOOST_TEST(serves(io, kinds.at(i), servers[i].where()));
    }
    BOOST_TEST(is(wait_for(io, plain.client.async_send(pooled.slice(0, 1000))), {}));
    BOOST_TEST(is(wait_for(io, plain.client.async_read(pooled.slice(0, 7), window.remote())), {}));
    BOOST_TEST(text_of(pooled.slice(0, 7).buffer()) == "granted");
    BOOST_TEST(own_domain.allocate(1).size() == 1U);
    if (member && group) {
      std::array<char, 8> heard{};
      datagram_peer sender;
      member->async_send_to(asio::buffer("to all"), *group, asio::detached);
      BOOST_TEST(is(wait_for(io, member->async_receive_from(asio::buffer(heard), sender)), {}));
    }
  }

  buffer_pool pool;
  device_monitor monitor;
  link plain;
  std::deque<echo_server> servers;
  std::vector<any_socket> clients;
  protection_domain own_domain;
  memory_region region;
  memory_window window;
  memory_slice pooled;
  std::optional<datagram_socket> member;
  std::optional<datagram_peer> group;
};

/// As Asio asks of a child that goes on using the context.
pid_t fork_with(asio::io_context& io, const std::function<void()>& checks) {
  io.notify_fork(asio::io_context::fork_prepare);
  const pid_t child = start_child([&] {
    io.notify_fork(asio::io_context::fork_child);
    checks();
  });
  io.notify_fork(asio::io_context::fork_parent);
  return child;
}

/// Connects `client`, and returns the server's end, which has written "a".
any_stream greet_over_tcp(asio::io_context& io, any_stream& client) {
  any_stream::acceptor listener(io, "tcp://127.0.0.1:0");
  client.connect(listener.local_addresses());
  any_stream served = listener.accept();
  asio::write(served, asio::buffer("a", 1));
  return served;
}

BOOST_AUTO_TEST_SUITE(forking)

RDMASIO_PROCESS_CASE(a_child_that_exits_leaves_the_static_objects_of_its_parent_alone) {
  static asio::io_context io;
  static holdings all(io);
  const auto leave = [] { std::exit(0); };
  BOOST_TEST(passes(start_child(leave), &io));
  all.expect_to_work(io);
  BOOST_TEST(passes(fork_with(io, leave), &io));
  all.expect_to_work(io);
}

RDMASIO_PROCESS_CASE(so_does_one_that_aborts_them_without_telling_asio) {
  asio::io_context io;
  holdings all(io);
  const auto abort_all = [&] {
    std::ranges::for_each(all.clients, [](const any_socket& each) { each->abort(); });
    all.plain.server.close();
    all.window = {};
  };
  BOOST_TEST(passes(start_child(abort_all), &io));
  const auto without_descriptors = [&] {
    const lowered_limit none(RLIMIT_NOFILE, 0);
    abort_all();
  };
  BOOST_TEST(passes(start_child(without_descriptors), &io));
  all.expect_to_work(io);
}

RDMASIO_PROCESS_CASE(what_a_child_has_inherited_fails_at_once_and_says_why) {
  asio::io_context io;
  holdings all(io);
  stream::acceptor listener(io, site::here().local);
  std::array<outcome, 3> pending;
  listener.async_accept(pending[0].handler());
  all.monitor.async_next_event(pending[1].handler());
  all.plain.client.async_receive(pending[2].handler());
  io.poll();
  const auto use_them = [&] {
    io.restart();
    io.run();
    for (const outcome& each : pending) {
      BOOST_TEST((each.calls == 1 && each.code == error::wrong_state), each.code.message());
    }
    BOOST_TEST(is_inheritance(listener.diagnostics()));
    BOOST_TEST(is_inheritance(failure_of([&] { std::ignore = listener.accept(); })));
    for (const any_socket& each : all.clients) {
      BOOST_TEST(is(await(io, [&](auto done) { each->give("lost", done); }), error::wrong_state));
      BOOST_TEST(is_inheritance(each->diagnostics()), each->diagnostics());
    }
    BOOST_TEST(is_inheritance(failure_of([&] { std::ignore = all.own_domain.allocate(1); })));
  };
  BOOST_TEST(passes(fork_with(io, use_them), &io));
  BOOST_TEST(std::ranges::none_of(pending, &outcome::calls));
  all.expect_to_work(io);
}

RDMASIO_PROCESS_CASE(a_child_makes_connections_of_its_own_which_end_with_it) {
  asio::io_context io;
  holdings all(io);
  const std::string before = kernel_resources();
  std::vector<endpoint> where;
  std::ranges::transform(all.servers, std::back_inserter(where), &echo_server::where);
  const auto connect_and_leave = [&] {
    asio::io_context fresh;
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      BOOST_TEST(serves(io, kinds.at(i), where[i]));
      BOOST_TEST(works(fresh, kinds.at(i)));
    }
    static const any_socket left_open = connected(io, kind::stream, where[1]);
    BOOST_TEST(is(conversation::start(left_open, 1)->finish(io), {}));
  };
  BOOST_TEST(passes(fork_with(io, connect_and_leave), &io));
  run_until(io, [&] { return kernel_resources() == before; });
  all.expect_to_work(io);
}

RDMASIO_PROCESS_CASE(a_fork_before_the_first_use_keeps_the_context_and_its_options) {
  asio::io_context io;
  const captured_log log(io);
  stream client(io);
  in_child([&] {
    in_child([&] {
      const echo_server server(io, kind::stream);
      BOOST_TEST(is(wait_for(io, client.async_connect(server.where())), {}));
      run_until(io, [&] { return log.has("connected"); });
    });
  });
}

RDMASIO_PROCESS_CASE(a_fork_during_the_first_connect_fails_only_that) {
  asio::io_context io;
  stream client(io);
  outcome result;
  client.async_connect(with_port(site::here().local, 9), result.handler());
  BOOST_TEST(passes(fork_with(io, [&] {
    io.run();
    // On a quick machine, the parent may have had the answer before it forked.
    BOOST_TEST(
        (is_inheritance(client.diagnostics()) || result.code == asio::error::connection_refused));
    BOOST_TEST(works(io));
  })));
  io.run();
  BOOST_TEST(is(result.code, asio::error::connection_refused));
}

RDMASIO_PROCESS_CASE(a_server_that_becomes_a_daemon_says_so_and_listens_again) {
  const endpoint where = with_port(site::here().local, 7390);
  std::array<int, 2> verdict{};
  BOOST_TEST_REQUIRE(pipe(verdict.data()) == 0);
  in_child([&] {
    asio::io_context io;
    std::vector<diagnostics> failures;
    server<stream> host(io, where, [](stream& /*client*/) -> task { co_return; },
                        {.on_failure = [&](const diagnostics& each) { failures.push_back(each); }});
    BOOST_TEST_REQUIRE(daemon(1, 1) == 0);
    alarm(60);
    run_until(io, [&] { return !failures.empty() && !host.local_addresses().empty(); });
    stream client(io);
    const bool is_well = is_inheritance(failures[0]) && !wait_for(io, client.async_connect(where));
    BOOST_TEST(::write(verdict[1], is_well ? "y" : "n", 1) == 1);
  });
  ::close(verdict[1]);
  char answer = 0;
  BOOST_TEST((::read(verdict[0], &answer, 1) == 1 && answer == 'y'));
  BOOST_TEST(::read(verdict[0], &answer, 1) == 0);
}

RDMASIO_PROCESS_CASE(a_server_whose_threads_are_the_parents_does_not_wait_for_them) {
  auto host = std::make_unique<server<stream>>(server_threads{.count = 2}, site::here().local,
                                               [](stream& /*client*/) -> task { co_return; });
  in_child([&] {
    BOOST_TEST(is_inheritance(failure_of([&] { host->wait(); })));
    host.reset();
  });
  asio::io_context io;
  stream client(io);
  BOOST_TEST(
      is(wait_for(io, client.async_connect(make_endpoint(host->local_addresses()[0].where))), {}));
}

RDMASIO_PROCESS_CASE(the_very_first_transfer_of_a_child_fails) {
  asio::io_context io;
  stream::acceptor streams(io, site::here().local);
  stream writer(io);
  writer.connect(streams.local_endpoint());
  channel::acceptor channels(io, site::here().local);
  channel sender(io);
  channel receiver(io);
  channels.async_accept(receiver, asio::detached);
  BOOST_TEST_REQUIRE(is(wait_for(io, sender.async_connect(channels.local_endpoint())), {}));
  in_child([&] {
    BOOST_TEST(is_inheritance(failure_of([&] { writer.write_some(asio::buffer("x", 1)); })));
  });
  in_child([&] {
    io.notify_fork(asio::io_context::fork_child);
    BOOST_TEST(is(wait_for(io, sender.async_send(asio::buffer("x", 1))), error::wrong_state));
  });
}

RDMASIO_PROCESS_CASE(a_fork_beside_a_blocked_thread_harms_neither_side) {
  asio::io_context io;
  stream::acceptor listener(io, site::here().local);
  stream client(io);
  client.connect(listener.local_endpoint());
  stream served = listener.accept();
  std::array<char, 2> heard{};
  std::jthread reader([&] { asio::read(served, asio::buffer(heard)); });
  asio::write(client, asio::buffer("a", 1));
  in_child([&] {
    BOOST_TEST(is_inheritance(failure_of([&] { client.write_some(asio::buffer("x", 1)); })));
    io.notify_fork(asio::io_context::fork_child);
    client.abort();
    listener.close();
    BOOST_TEST(works(io));
    io.restart();
    io.run();
  });
  asio::write(client, asio::buffer("b", 1));
  reader.join();
  BOOST_TEST(text_of(asio::buffer(heard)) == "ab");
  stream(io).connect(listener.local_endpoint());
}

RDMASIO_PROCESS_CASE(either_side_of_a_fork_may_close_a_tcp_connection_that_the_other_serves) {
  asio::io_context io;
  any_stream client(io);
  any_stream served = greet_over_tcp(io, client);
  BOOST_TEST(passes(fork_with(io, [&] { served = any_stream(io); })));
  asio::write(served, asio::buffer("b", 1));

  const pid_t child = fork_with(io, [&] {
    std::array<char, 1> go{};
    asio::read(served, asio::buffer(go));
    asio::write(served, asio::buffer("c", 1));
  });
  served.close();
  asio::write(client, asio::buffer("!", 1));
  std::array<char, 3> heard{};
  asio::read(client, asio::buffer(heard));
  BOOST_TEST(text_of(asio::buffer(heard)) == "abc");
  BOOST_TEST(passes(child));
}

RDMASIO_PROCESS_CASE(a_child_that_aborts_a_tcp_connection_leaves_its_parent_an_orderly_close) {
  asio::io_context io;
  any_stream client(io);
  any_stream served = greet_over_tcp(io, client);
  BOOST_TEST(passes(fork_with(io, [&] { served.abort(); })));
  served.close();
  std::array<char, 2> heard{};
  error_code ending;
  BOOST_TEST(asio::read(client, asio::buffer(heard), ending) == 1U);
  BOOST_TEST(is(ending, asio::error::eof));
}

RDMASIO_PROCESS_CASE(a_handler_may_leave_its_tcp_client_to_a_child) {
  asio::io_context io;
  pid_t worker = 0;
  const server<any_stream> host(io, "tcp://127.0.0.1:0", [&](any_stream& socket) -> task {
    asio::write(socket, asio::buffer("a", 1));
    worker = start_child([descriptor = socket.tcp()->native_handle()] {
      pollfd request{.fd = descriptor, .events = POLLIN, .revents = 0};
      BOOST_TEST((poll(&request, 1, -1) == 1 && send(descriptor, "b", 1, MSG_NOSIGNAL) == 1));
    });
    co_return;
  });
  any_stream client(io);
  client.connect(host.local_addresses());
  run_until(io, [&] { return worker != 0 && host.counters().open == 0; });
  asio::write(client, asio::buffer("!", 1));
  BOOST_TEST(passes(worker));
  std::array<char, 2> heard{};
  asio::read(client, asio::buffer(heard));
  BOOST_TEST(text_of(asio::buffer(heard)) == "ab");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
