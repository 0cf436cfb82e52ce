// The lines that an operator reads, over RDMA and TCP alike.
#include <spdlog/sinks/ringbuffer_sink.h>

#include <regex>

#include "monitoring/scenes.hpp"
#include "support/captured_log.hpp"

namespace rdmasio::test {
namespace {

std::string with_scheme(const endpoint& address) {
  return (is_over_tcp() ? "tcp://" : "rdma://") + address.to_string();
}

struct logged_scene : rpc_scene {
  /// Waits for a line that has `words`, and returns it.
  std::string line_with(const std::string& words) {
    run_until(io, [&] { return log.has(words); });
    const std::string all = '\n' + log.lines.str();
    const std::size_t start = all.rfind('\n', all.find(words)) + 1;
    return all.substr(start, all.find('\n', start) - start);
  }

  /// The fields that name the server's end of the connection from `client`.
  std::string label_of(const any_stream& client_end) {
    const std::string peer = " peer=" + with_scheme(client_end.local_endpoint());
    const std::string line = line_with(peer + " local=");
    BOOST_TEST_REQUIRE(line.starts_with("info connected connection="), line);
    const std::size_t start = line.find("connection=");
    return line.substr(start, line.find(" local=") - start);
  }

  captured_log log{io};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(logs, logged_scene)

BOOST_AUTO_TEST_CASE(a_sessions_start_and_end_have_its_number_and_its_peer) {
  const server<any_stream> echoes(io, here(), echoing);
  line_with("info listening local=" + echoes.local_addresses().to_string() + '\n');
  any_stream first = connected_to(io, echoes);
  const any_stream second = connected_to(io, echoes);
  const std::string label = label_of(first);
  BOOST_TEST(label.substr(0, label.find(' ')) != label_of(second).substr(0, label.find(' ')));

  BOOST_TEST(result_of(io, test::ask(first, "hello")) == "hello");
  BOOST_TEST(is(wait_for(io, first.async_close()), {}));
  line_with("info closed " + label + " sent=5 received=5 cause=eof");
  BOOST_TEST(!log.has("warning"), log.lines.str());
}

BOOST_AUTO_TEST_CASE(a_lost_connection_is_a_warning_with_its_cause) {
  const server<any_stream> echoes(io, here(), echoing);
  any_stream doomed = connected_to(io, echoes);
  const std::string label = label_of(doomed);
  doomed.abort();
  line_with("warning connection_lost " + label + " sent=0 received=0 cause=connection_reset");
  line_with("warning session_failed " + label + " cause=connection_reset message=\"serve ");
  line_with(" sent=0 received=0 cause=operation_aborted");
}

BOOST_AUTO_TEST_CASE(refusals_and_a_stop_name_the_clients) {
  server<any_stream> full(io, here(), echoing, {.max_connections = 1});
  const any_stream admitted = connected_to(io, full);
  const std::string label = label_of(admitted);
  any_stream surplus(io);
  std::ignore = wait_for(io, surplus.async_connect(full.local_addresses()));
  const std::string refusal = line_with("warning client_refused peer=");
  BOOST_TEST(refusal.ends_with(" message=\"the server has max_connections\" limit=1"), refusal);
  const std::size_t peer = refusal.find("peer=");
  line_with("info rejected " + refusal.substr(peer, refusal.find(" message") - peer) + '\n');

  full.stop(0ms);
  line_with("info stopping open=1 grace_ms=0");
  line_with("warning cut_off " + label + '\n');
}

BOOST_AUTO_TEST_CASE(a_pool_says_which_server_it_cannot_reach) {
  const address_list nobody = vacated(io, here());
  connection_pool<any_stream> pool(io, nobody, {.limits = {.checkout_timeout = 1ms}});
  BOOST_TEST(is(wait_for(io, pool.async_checkout()), asio::error::timed_out));
  line_with("warning checkout_failed count=1 cause=timed_out message=\"check out a connection");
  const std::string failure =
      "peer=" + nobody.to_string() + " cause=" + error_name(refusal_at(nobody)) + " message=";
  line_with("warning connect_failed " + failure);
  BOOST_TEST(line_with(failure).starts_with("info handshake_failed "));
}

BOOST_AUTO_TEST_CASE(an_address_that_a_server_cannot_use_is_named) {
  const server<any_stream> first(io, tcp_here, echoing);
  const std::string taken = first.local_addresses().to_string();
  const server<any_stream> second(io, taken + ',' + here(), echoing);
  line_with("info address_passed_over cause=address_in_use message=\"listen on " + taken);
}

BOOST_AUTO_TEST_CASE(a_server_with_threads_logs_to_the_logger_of_their_contexts) {
  const auto lines = std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(100);
  const auto has = [&](const std::string& words) {
    return std::ranges::any_of(lines->last_formatted(), [&](const std::string& each) {
      return each.find(words) != std::string::npos;
    });
  };
  const server<any_stream> echoes(
      {.count = 2, .context = {.logger = std::make_shared<spdlog::logger>("server", lines)}},
      here(), echoing);
  for (const any_stream& each : {connected_to(io, echoes), connected_to(io, echoes)}) {
    run_until(io, [&] { return has(" peer=" + with_scheme(each.local_endpoint()) + " local="); });
  }
}

BOOST_AUTO_TEST_CASE(a_peers_text_can_forge_no_line_and_no_field) {
  methods.on("quote", [](rpc::call& call) -> task {
    throw std::runtime_error(text_of(call.request()));
    co_return;
  });
  start();
  const std::string hostile = "x\" cause=eof\nwarning port_down {} \\\x1b[2J\xff";
  const std::string escaped = R"(x\" cause=eof\x0awarning port_down {} \\\x1b[2J\xff)";
  BOOST_TEST(is(ask(hostile).code, rpc::error::unknown_method));
  BOOST_TEST(is(ask("second").code, rpc::error::unknown_method));
  BOOST_TEST(is(ask("quote", hostile).code, rpc::error::handler_failed));

  const std::string unknown = line_with("warning unknown_method connection=");
  BOOST_TEST(unknown.ends_with(" method=\"" + escaped + '"'), unknown);
  const std::string failed = line_with("warning handler_failed connection=");
  BOOST_TEST(failed.ends_with(escaped + ")\""), failed);
  BOOST_TEST(!log.has("second"));

  const std::regex form(
      R"((debug|info|warning) \w+( \w+=([!#-<>-~]+|"([ !#-\[\]-~]|\\[ -~])*"))*)");
  std::istringstream lines(log.lines.str());
  for (std::string each; std::getline(lines, each);) {
    BOOST_TEST(std::regex_match(each, form), each);
    BOOST_TEST(!each.starts_with("warning port_down"));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
