#include "addresses.hpp"
#include "commands.hpp"
#include "doctor_report.hpp"
#include "interfaces.hpp"
#include "self_connect.hpp"

namespace rdmasio::command {
namespace {

/// No connection is made to that host, so any will do.
constexpr std::uint16_t any_port = 7471;

std::string host_of(const endpoint& where) {
  return where.family() == address_family::infiniband ? where.to_string()
                                                      : where.address().to_string();
}

/// Takes a connection's first two steps, which ask the network for a neighbour or a path at most.
task find_route(endpoint where, clock::duration limit, address_facts& facts) {
  cm_id probe(co_await asio::this_coro::executor);
  auto [failure] = co_await probe.async_resolve_address(where, timeout(limit, with_code));
  if (!failure) std::tie(failure) = co_await probe.async_resolve_route(timeout(limit, with_code));
  check(failure, probe, "find a route to " + facts.host);
  facts.source = host_of(probe.local_endpoint());
  facts.device = probe.device().name();
}

/// A name may have several addresses. One that works is enough; otherwise the first is reported.
task examine_address(std::string address, clock::duration limit, doctor_report& report) {
  std::vector<endpoint> candidates;
  try {
    candidates = co_await look_up(address, limit);
  } catch (const diagnosed_error& failure) {
    if (is_shortage(failure.code())) throw;
    report.address = {.host = address.substr(0, address.rfind(':')),
                      .failure = failure.diagnostics()};
  }
  for (const endpoint& where : candidates) {
    address_facts facts{.host = host_of(where),
                        .interface = interface_towards(report.machine, where),
                        .is_found = true};
    try {
      co_await find_route(where, limit, facts);
      report.address = facts;
      co_return;
    } catch (const diagnosed_error& failure) {
      if (is_shortage(failure.code())) throw;
      facts.failure = failure.diagnostics();
    }
    if (!report.address) report.address = facts;
  }
}

task examine_network(std::string address, clock::duration limit, doctor_report& report) {
  if (!address.empty()) co_await examine_address(address, limit, report);
  co_await connect_to_self(report.machine, report.address, limit);
}

}  // namespace

int execute(const doctor_settings& wanted) {
  const std::string address =
      wanted.address ? parse_rdma_address(*wanted.address, purpose::connect, any_port) : "";
  doctor_report report;
  report.machine = examine_machine();
  run(examine_network(address, wanted.timeout, report)).throw_failure_or_signal();
  report.findings = diagnose(report.machine, report.address);
  wanted.json ? report.print_as_json() : report.print_as_text();
  return report.is_healthy() ? 0 : 1;
}

}  // namespace rdmasio::command
