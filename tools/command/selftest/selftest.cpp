// The command: chooses the addresses, and runs each check on them.
#include <infiniband/verbs.h>

#include "addresses.hpp"
#include "commands.hpp"
#include "exit.hpp"
#include "selftest/check_job.hpp"
#include "selftest/peer.hpp"
#include "selftest/report.hpp"
#include "selftest/survey.hpp"

namespace rdmasio::command {
namespace selftest {
namespace {

using std::chrono::milliseconds;

/// Opening the device is reported as a check of this name.
constexpr std::string_view opening = "device.open";

/// A short limit is meant for the checks. Loading rdma-core's providers gets at least this.
constexpr milliseconds least_opening_limit = selftest_settings::default_timeout;

asio::awaitable<result> run_in_worker(job work, milliseconds limit) {
  worker process(co_await asio::this_coro::executor, work);
  co_return co_await process.supervise(limit, nullptr);
}

asio::awaitable<result> run_in_two_workers(check_definition chosen, site where,
                                           milliseconds limit) {
  auto sockets = socket_pair(co_await asio::this_coro::executor);
  line_link to_server(std::move(sockets.first));
  line_link to_client(std::move(sockets.second));
  side_results of_client;
  side_results of_server;
  co_await both(run_with_peer(to_server, check_job(chosen, where, role::client), limit, of_client),
                run_with_peer(to_client, check_job(chosen, where, role::server), limit, of_server));
  co_return combine(of_client.own, of_server.own);
}

json::value facts_or_null(const result& surveyed) {
  return surveyed.status == status::pass ? json::value(facts_in(surveyed)) : json::value();
}

/// Workers inherit the providers, which spares each the loading of them all. It opens no device,
/// and a worker has survived the same call.
void load_providers() {
  if (ibv_device** const list = ibv_get_device_list(nullptr)) ibv_free_device_list(list);
}

/// Returns whether the checks can run.
bool add_opening(test_report& out, const result& surveyed, clock::time_point start) {
  const bool has_passed = surveyed.status == status::pass;
  out.add_result(opening, has_passed ? result{status::pass} : result{status::fail, surveyed.detail},
                 clock::now() - start);
  return has_passed;
}

task test_address(endpoint address, const check_list& chosen, milliseconds limit,
                  test_report& out) {
  address.port(0);
  const site where{.local = address, .remote = address, .binds_client = false};
  clock::time_point start = clock::now();
  const result surveyed = co_await run_in_worker(survey_job(address, role::client),
                                                 std::max(limit, least_opening_limit));
  out.begin_run(address.address().to_string() + ", with both sides on this machine",
                facts_or_null(surveyed), nullptr);
  if (!add_opening(out, surveyed, start)) co_return;
  load_providers();
  for (const check_definition& each : chosen) {
    start = clock::now();
    auto running = each.server_exits ? run_in_two_workers(each, where, limit)
                                     : run_in_worker(check_job(each, where, std::nullopt), limit);
    const result outcome = co_await std::move(running);
    out.add_result(each.name, outcome, clock::now() - start);
  }
}

task test_every_device(const check_list& chosen, milliseconds limit, test_report& out) {
  const result listed =
      co_await run_in_worker(discovery_job(), std::max(limit, least_opening_limit));
  expect(listed.status == status::pass, "list the devices: {}", listed.detail);
  const json::object found = facts_in(listed);
  const json::array& untested = found.at("untested").as_array();
  const json::array& addresses = found.at("addresses").as_array();
  for (const json::value& each : untested) out.add_untested(each.as_string());
  if (addresses.empty()) {
    throw diagnosed_error({untested.empty() ? error::no_device : error::no_device_for_address,
                           "find a device to test", "", "run 'rdmasio doctor'"});
  }
  for (const json::value& each : addresses) {
    co_await test_address(make_endpoint(each.as_string()), chosen, limit, out);
  }
}

task test_with_peer(peer other, role part, test_report& out) {
  const bool is_client = part == role::client;
  const milliseconds limit = other.plan.limit;
  side_results results;
  const result& of_client = is_client ? results.own : results.other;
  const result& of_server = is_client ? results.other : results.own;
  clock::time_point start = clock::now();
  co_await run_with_peer(other.link, survey_job(other.site.local, part),
                         std::max(limit, least_opening_limit), results);
  out.begin_run(fmt::format("{} as the {}, with {}", other.site.local.address().to_string(),
                            name_of(part), other.site.remote.address().to_string()),
                facts_or_null(results.own), facts_or_null(results.other));
  if (!add_opening(out, combine(of_client, of_server), start)) co_return;
  load_providers();
  const check_list chosen = select_checks(other.plan.checks, {});
  for (const check_definition& each : chosen) {
    start = clock::now();
    co_await run_with_peer(other.link, check_job(each, other.site, part), limit, results);
    out.add_result(each.name, combine(of_client, of_server), clock::now() - start);
  }
}

/// The settings with their addresses checked, each as "host:port".
struct checked_settings {
  explicit checked_settings(const selftest_settings& wanted)
      : chosen(select_checks(wanted.only, wanted.skipped)),
        limit(wanted.timeout),
        listens(wanted.listens) {
    if (wanted.address || listens) {
      local = parse(wanted.address.value_or(""), listens ? purpose::listen : purpose::connect);
    }
    if (wanted.peer) remote = parse(*wanted.peer, purpose::connect);
  }

  static std::string parse(const std::string& typed, purpose use) {
    std::string where = parse_rdma_address(typed, use, selftest_settings::default_port);
    if (where.starts_with("ib:[")) {
      throw usage_error(fmt::format(
          "bad address \"{}\": give the port's IP address; AF_IB is tested from that", typed));
    }
    return where;
  }

  check_list chosen;
  milliseconds limit;
  bool listens;
  std::optional<std::string> local;
  std::optional<std::string> remote;
};

task test_as_asked(const checked_settings& asked, test_report& out) {
  std::optional<endpoint> address;
  if (asked.local && asked.listens) {
    peer client = co_await wait_for_client(*asked.local);
    co_return co_await test_with_peer(std::move(client), role::server, out);
  }
  if (asked.local) address = co_await look_up_ip(*asked.local);
  if (asked.remote) {
    plan wanted{.limit = asked.limit};
    for (const check_definition& each : asked.chosen) wanted.checks.emplace_back(each.name);
    peer listener = co_await connect_to_listener(*asked.remote, address, wanted);
    co_await test_with_peer(std::move(listener), role::client, out);
  } else if (address && !address->address().is_unspecified()) {
    co_await test_address(*address, asked.chosen, asked.limit, out);
  } else {
    co_await test_every_device(asked.chosen, asked.limit, out);
  }
}

}  // namespace
}  // namespace selftest

int execute(const selftest_settings& wanted) {
  const selftest::checked_settings asked(wanted);
  if (wanted.lists) {
    for (const selftest::check_definition& each : asked.chosen) print("{}", each.name);
    return 0;
  }
  selftest::test_report out(wanted.json);
  const ending end = run(selftest::test_as_asked(asked, out));
  const bool is_ok = out.finish(end.failure, end.signal != 0);
  end.throw_failure_or_signal();
  return is_ok ? 0 : 1;
}

}  // namespace rdmasio::command
