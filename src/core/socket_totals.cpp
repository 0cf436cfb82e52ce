#include "core/socket_totals.hpp"

#include "core/failure.hpp"

namespace rdmasio::detail {
namespace {

/// An application chooses its own codes, and may take them from a peer.
constexpr std::size_t most_counted_codes = 64;

void add_connections(connection_totals& sum, const connection_totals& more) noexcept {
  sum.open += more.open;
  sum.established += more.established;
  sum.traffic += more.traffic;
  sum.send_windows += more.send_windows;
  sum.receive_windows += more.receive_windows;
}

}  // namespace

void count_failure(failure_counts& counts, const error_code& code, std::uint64_t times) noexcept {
  const bool has_room = counts.size() < most_counted_codes || counts.contains(code);
  attempt([&] { counts[has_room ? code : error_code()] += times; });
}

/// This has no bound of its own, or a code could move to the rest, and its count would fall.
void add_failures(failure_counts& counts, const failure_counts& more) noexcept {
  for (const failure_counts::value_type& each : more) {
    attempt([&] { counts[each.first] += each.second; });
  }
}

socket_totals& socket_totals::operator+=(const socket_totals& more) noexcept {
  add_connections(rdma, more.rdma);
  add_connections(tcp, more.tcp);
  add_failures(failures, more.failures);
  return *this;
}

void socket_register::remove(counted_socket& socket) noexcept {
  socket.add_to(past_);
  if (socket.account) {
    socket.add_to(*socket.account);
  }
  socket.unlink();
}

void socket_register::add_to(socket_totals& sum) const noexcept {
  sum += past_;
  for (const counted_socket& each : live_) {
    each.add_to(sum);
  }
}

void socket_register::add_to(socket_totals& sum, const socket_totals& account) const noexcept {
  sum += account;
  for (const counted_socket& each : live_) {
    if (each.account.get() == &account) {
      each.add_to(sum);
    }
  }
}

}  // namespace rdmasio::detail
