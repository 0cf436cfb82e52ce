#include "addresses.hpp"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

#include "exit.hpp"

namespace rdmasio::command {
namespace {

std::string trimmed(std::string_view text) { return boost::trim_copy(std::string(text)); }

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_ipv6(const std::string& text) {
  error_code is_not;
  std::ignore = asio::ip::make_address_v6(text, is_not);
  return !is_not;
}

std::string with_port(std::string_view text, std::uint16_t port) {
  constexpr std::string_view scheme_end = "://";
  const std::size_t found = text.find(scheme_end);
  const std::size_t start = found == std::string_view::npos ? 0 : found + scheme_end.size();
  const std::string host = trimmed(text.substr(start));
  if (is_ipv6(host)) return fmt::format("{}[{}]:{}", text.substr(0, start), host, port);
  const bool has_port =
      is_number(host) || (host.find(':') != std::string::npos && host.back() != ']');
  return has_port ? std::string(text) : fmt::format("{}{}:{}", text.substr(0, start), host, port);
}

/// Throws for a link-local address without a scope. A name stays as it is.
std::string in_plain_form(const std::string& where) {
  error_code is_a_name;
  const std::string host = where.substr(0, where.rfind(':'));
  const endpoint numeric = make_endpoint(host + ":0", is_a_name);
  if (is_a_name || numeric.family() != address_family::ipv6) return where;
  const asio::ip::address_v6 address = numeric.address().to_v6();
  if (address.is_link_local() && address.scope_id() == 0) {
    throw diagnosed_error({error::malformed_address, "", "",
                           fmt::format("a link-local address needs a scope, which is the interface "
                                       "of this machine to use, as in [{}%eth0]",
                                       address.to_string())});
  }
  if (!address.is_v4_mapped()) return where;
  return unmapped(numeric).address().to_string() + where.substr(host.size());
}

}  // namespace

endpoint unmapped(endpoint where) {
  if (where.family() == address_family::ipv6 && where.address().to_v6().is_v4_mapped()) {
    where.address(asio::ip::make_address_v4(asio::ip::v4_mapped, where.address().to_v6()));
  }
  return where;
}

address_list parse_addresses(std::string_view text, purpose use) {
  const std::string typed = trimmed(text);
  std::vector<address_list::entry> addresses;
  try {
    for (const auto& each : address_list(is_number(typed) ? ":" + typed : typed)) {
      addresses.push_back({each.scheme, in_plain_form(each.where)});
    }
  } catch (const diagnosed_error& mistake) {
    throw usage_error(fmt::format("bad address \"{}\": {}", typed, mistake.diagnostics().detail));
  }
  const auto lacks_host = [](const auto& each) { return each.where.starts_with(':'); };
  if (use == purpose::connect && std::ranges::any_of(addresses, lacks_host)) {
    throw usage_error(
        fmt::format("bad address \"{}\": the host is empty, which can only be listened on", typed));
  }
  return address_list(std::move(addresses));
}

std::string parse_rdma_address(std::string_view text, purpose use, std::uint16_t default_port) {
  const address_list addresses = parse_addresses(with_port(text, default_port), use);
  if (addresses.size() != 1 || addresses[0].scheme != scheme::rdma) {
    throw usage_error(fmt::format("bad address \"{}\": this command takes one RDMA address", text));
  }
  return addresses[0].where;
}

asio::awaitable<std::vector<endpoint>> look_up(std::string address, clock::duration limit) {
  resolver names(co_await asio::this_coro::executor);
  auto [failure, found] = co_await names.async_resolve(address, timeout(limit, with_code));
  check(failure, names, "look up " + address);
  std::ranges::transform(found, found.begin(), unmapped);
  co_return found;
}

}  // namespace rdmasio::command
