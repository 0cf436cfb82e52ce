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

}  // namespace

address_list parse_addresses(std::string_view text, purpose use) {
  const std::string typed = trimmed(text);
  address_list addresses;
  try {
    addresses = address_list(is_number(typed) ? ":" + typed : typed);
  } catch (const diagnosed_error& mistake) {
    throw usage_error(fmt::format("bad address \"{}\": {}", typed, mistake.diagnostics().detail));
  }
  const auto lacks_host = [](const auto& each) { return each.where.starts_with(':'); };
  if (use == purpose::connect && std::ranges::any_of(addresses, lacks_host)) {
    throw usage_error(
        fmt::format("bad address \"{}\": the host is empty, which can only be listened on", typed));
  }
  return addresses;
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
  const auto [failure, found] = co_await names.async_resolve(address, timeout(limit, with_code));
  check(failure, names, "look up " + address);
  co_return found;
}

}  // namespace rdmasio::command
