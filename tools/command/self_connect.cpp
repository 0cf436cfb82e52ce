#include "self_connect.hpp"

#include <boost/asio/ip/udp.hpp>

#include "netlink.hpp"

namespace rdmasio::command {
namespace {

constexpr std::string_view greeting = "rdmasio doctor";

/// Soft-iWARP's listener does not survive a client that hangs up before the kernel has accepted it.
constexpr std::chrono::seconds least_limit{1};

task answer(acceptor& listener, std::optional<connection>& server) {
  while (!server) {
    connection_request request = co_await listener.async_next_request(use_awaitable);
    if (unpadded(request.private_data()) == greeting) server.emplace(std::move(request));
  }
  const memory_region inbox = server->domain().allocate(greeting.size());
  server->post_receive(inbox);
  co_await server->async_accept(use_awaitable);
  co_await server->async_receive(use_awaitable);
}

task visit(connection& client, endpoint server) {
  co_await client.async_connect(server, asio::buffer(greeting), use_awaitable);
  co_await client.async_send(asio::buffer(greeting), use_awaitable);
}

task exchange_a_message(endpoint own, clock::duration limit) {
  const auto executor = co_await asio::this_coro::executor;
  acceptor listener(executor);
  listener.listen(own);
  std::optional<connection> server;
  connection client(executor, {.local = own});
  co_await within(std::max<clock::duration>(limit, least_limit), "connect and send a message",
                  both(answer(listener, server), visit(client, listener.local_endpoint())));
}

task try_address(const machine_facts& machine, self_connect& attempt, clock::duration limit) {
  const endpoint own(attempt.address, 0);
  cm_id probe(co_await asio::this_coro::executor);
  probe.bind(own);
  attempt.device = probe.device().name();
  const device_facts* const device = machine.find_device(attempt.device);
  // A connect would put its GSI queue pair in error, for every program on the machine.
  if (device != nullptr && device->is_soft_roce() && !machine.can_use_soft_roce) {
    attempt.outcome = self_connect::wrong_namespace;
    co_return;
  }
  try {
    co_await exchange_a_message(own, limit);
    attempt.outcome = self_connect::connected;
  } catch (const diagnosed_error&) {
    if (!has_failed_gsi(attempt.device, probe.addresses().port)) throw;
    attempt.outcome = self_connect::failed_gsi;
  }
}

/// An IPv6 address is not, until the kernel has found that nobody else has it.
bool is_assigned(const asio::any_io_executor& executor, const asio::ip::address& address) {
  const asio::ip::udp::endpoint own(address, 0);
  asio::ip::udp::socket probe(executor, own.protocol());
  error_code failure;
  return !probe.bind(own, failure);
}

bool has_active_port(const machine_facts& machine, const interface_facts& link) {
  const auto is_active = [&link](const port_facts& port) {
    return port.state == "active" && port.serves(link.name);
  };
  return link.is_up && link.has_carrier &&
         std::ranges::any_of(machine.devices, [&](const device_facts& device) {
           return device.is_open && std::ranges::any_of(device.ports, is_active);
         });
}

bool is_wanted(const interface_facts& link, const asio::ip::address& own,
               const std::optional<address_facts>& asked) {
  if (asked && !asked->source.empty()) return own.to_string() == asked->source;
  return !is_link_local(own) && (!asked || asked->interface == link.name);
}

/// Sysfs names a device's interfaces whichever namespace they are in, and a container has an eth0
/// of its own.
void forget_namesake(machine_facts& machine, const std::string& interface) {
  for (device_facts& device : machine.devices) {
    for (port_facts& port : device.ports) std::erase(port.interfaces, interface);
  }
}

task try_interface(machine_facts& machine, const interface_facts& link,
                   const std::optional<address_facts>& asked, clock::duration limit) {
  const auto executor = co_await asio::this_coro::executor;
  bool has_device = false;
  for (const interface_address& own : link.addresses) {
    if (!is_wanted(link, own.address, asked) || !is_assigned(executor, own.address)) continue;
    self_connect attempt{.address = own.address, .interface = link.name};
    try {
      co_await try_address(machine, attempt, limit);
    } catch (const diagnosed_error& failure) {
      if (is_shortage(failure.code())) throw;
      attempt.failure = failure.diagnostics();
    }
    has_device |= attempt.failure.code != error::no_device_for_address;
    if (!has_device && !machine.is_initial_namespace) {
      forget_namesake(machine, link.name);
      break;
    }
    machine.self_connects.push_back(attempt);
    if (attempt.outcome != self_connect::connected) break;
  }
}

}  // namespace

task connect_to_self(machine_facts& machine, const std::optional<address_facts>& asked,
                     clock::duration limit) {
  if (machine.connection_manager.state != node_state::usable) co_return;
  for (const interface_facts& link : machine.interfaces) {
    if (has_active_port(machine, link)) co_await try_interface(machine, link, asked, limit);
  }
}

}  // namespace rdmasio::command
