#include "selftest/peer.hpp"

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <charconv>

#include "addresses.hpp"
#include "output.hpp"
#include "selftest/checks.hpp"
#include "settings.hpp"

namespace rdmasio::command::selftest {
namespace {

using asio::ip::tcp;

/// The first line of every version has this keyword. Raise the revision when a check changes what
/// its sides exchange.
constexpr const char* hello_keyword = "rdmasio-selftest";
constexpr const char* own_version = RDMASIO_VERSION_TEXT " revision 1";

/// How long a supervisor waits for an answer that takes the other no work.
constexpr std::chrono::seconds answer_limit{10};

[[noreturn]] void fail_peer(const std::string& what) {
  throw diagnosed_error({error::protocol_error, "talk to the peer", "", what});
}

asio::awaitable<line> read_from_peer(line_link& link) {
  const std::optional<line> next = co_await link.read();
  if (!next) throw std::runtime_error("the peer has closed the control connection");
  co_return *next;
}

endpoint host_of(const tcp::endpoint& where) { return unmapped({where.address(), 0}); }

/// RDMA runs between the two addresses of the control connection.
peer peer_on(tcp::socket socket) {
  socket.set_option(tcp::no_delay(true));
  const site ends{host_of(socket.local_endpoint()), host_of(socket.remote_endpoint())};
  return {line_link(std::move(socket)), ends, {}};
}

asio::awaitable<tcp::resolver::results_type> resolve_tcp(std::string where) {
  const std::size_t colon = where.rfind(':');
  std::string host = where.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  if (host.empty()) host = "0.0.0.0";
  const std::string service = where.substr(colon + 1);
  tcp::resolver names(co_await asio::this_coro::executor);
  const auto [failure, found] =
      co_await names.async_resolve(host, service, tcp::resolver::flags(), with_code);
  if (failure) throw diagnosed_error({failure, "look up " + host});
  co_return found;
}

task greet_listener(peer& server) {
  co_await server.link.write(hello_keyword, own_version);
  const std::string words =
      fmt::format("{} {}", server.plan.limit.count(), boost::join(server.plan.checks, " "));
  co_await server.link.write("plan", words);
  const line answer = co_await read_from_peer(server.link);
  if (answer.keyword == "refused") throw std::runtime_error("the peer refuses: " + answer.text);
  if (answer.keyword != "accepted") fail_peer("it is not 'rdmasio selftest --listen'");
}

/// Nothing unless the limit is in range, and the checks are known and each named once.
std::optional<plan> parse_plan(const line& given) {
  std::vector<std::string> words;
  boost::split(words, given.text, [](char each) { return each == ' '; });
  std::uint32_t count = 0;
  std::from_chars(words[0].data(), words[0].data() + words[0].size(), count);
  plan asked{.limit = std::chrono::milliseconds(count)};
  for (const check_definition& each : all_checks()) {
    if (std::ranges::count(words, each.name) == 1) asked.checks.emplace_back(each.name);
  }
  const bool is_valid = given.keyword == "plan" && asked.checks.size() == words.size() - 1 &&
                        count != 0 && asked.limit <= selftest_settings::longest_timeout;
  return is_valid ? std::optional(asked) : std::nullopt;
}

task greet_client(peer& client) {
  std::string refusal = "this is 'rdmasio selftest --listen'";
  const line hello = co_await read_from_peer(client.link);
  if (hello.keyword == hello_keyword) {
    refusal =
        fmt::format("the listener has version {}, and the client {:.80}", own_version, hello.text);
  }
  if (hello.keyword == hello_keyword && hello.text == own_version) {
    const line request = co_await read_from_peer(client.link);
    if (const std::optional<plan> asked = parse_plan(request)) {
      client.plan = *asked;
      co_await client.link.write("accepted", "");
      co_return;
    }
    refusal = "the list of checks or the time limit is not valid";
  }
  co_await client.link.write("refused", refusal);
  throw std::runtime_error(refusal);
}

task run_own_side(worker& process, line_link& link, std::chrono::milliseconds limit, result& own) {
  own = co_await process.supervise(limit, &link);
  const std::string keyword(name_of(own.status));
  co_await link.write(keyword, own.detail);
}

task follow_other_side(worker& process, line_link& link, result& other) {
  line next = co_await read_from_peer(link);
  while (next.keyword == "message") {
    co_await process.deliver(next.text);
    next = co_await read_from_peer(link);
  }
  const std::optional<status> outcome = status_named(next.keyword);
  if (!outcome) fail_peer("it sent something other than a result");
  other = {*outcome, next.text};
  if (other.status != status::pass) process.stop();
}

}  // namespace

asio::awaitable<endpoint> look_up_ip(std::string where) {
  const tcp::resolver::results_type found = co_await resolve_tcp(where);
  co_return unmapped(found.begin()->endpoint());
}

asio::awaitable<peer> connect_to_listener(std::string where, std::optional<endpoint> source,
                                          plan wanted) {
  const auto executor = co_await asio::this_coro::executor;
  const tcp::resolver::results_type candidates = co_await resolve_tcp(where);
  error_code failure;
  for (const auto& each : candidates) {
    tcp::socket socket(executor);
    if (source) {
      const tcp::endpoint local(source->address(), 0);
      socket.open(local.protocol());
      if (socket.bind(local, failure)) {
        throw diagnosed_error({failure, "connect from " + local.address().to_string()});
      }
    }
    std::tie(failure) = co_await socket.async_connect(each, timeout(answer_limit, with_code));
    if (failure) continue;
    peer server = peer_on(std::move(socket));
    server.site.binds_client = source.has_value();
    server.plan = std::move(wanted);
    co_await within(2 * answer_limit, "greet " + where, greet_listener(server));
    co_return server;
  }
  const bool nobody_listens = failure == asio::error::connection_refused;
  throw diagnosed_error({failure, "connect to " + where + " over TCP", "",
                         nobody_listens ? "run 'rdmasio selftest --listen' there" : ""});
}

asio::awaitable<peer> wait_for_client(std::string where) {
  tcp::endpoint local(co_await look_up_ip(where));
  tcp::acceptor listener(co_await asio::this_coro::executor);
  try {
    // Without a host it takes clients of both families, if this machine has IPv6.
    error_code lacks_ipv6;
    if (where.starts_with(':') && !listener.open(tcp::v6(), lacks_ipv6)) {
      listener.set_option(asio::ip::v6_only(false));
      local.address(asio::ip::address_v6::any());
    } else {
      listener.open(local.protocol());
    }
    listener.set_option(tcp::acceptor::reuse_address(true));
    listener.bind(local);
    listener.listen();
  } catch (const boost::system::system_error& failure) {
    throw diagnosed_error({failure.code(), "listen on " + where});
  }
  note("listening on {}", endpoint(listener.local_endpoint()).to_string());
  for (;;) {
    tcp::endpoint remote;
    tcp::socket socket(listener.get_executor());
    co_await listener.async_accept(socket, remote, use_awaitable);
    try {
      peer client = peer_on(std::move(socket));
      co_await within(answer_limit, "wait for a greeting", greet_client(client));
      co_return client;
    } catch (const std::runtime_error& failure) {
      note("refused {}: {}", endpoint(remote).to_string(), failure.what());
    }
  }
}

task run_with_peer(line_link& link, job work, std::chrono::milliseconds limit,
                   side_results& results) {
  worker process(co_await asio::this_coro::executor, work);
  co_await within(limit + worker::kill_limit + answer_limit, "wait for the peer's result",
                  both(run_own_side(process, link, limit, results.own),
                       follow_other_side(process, link, results.other)));
}

}  // namespace rdmasio::command::selftest
