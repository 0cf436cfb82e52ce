#include "service/listen_lookup.hpp"

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <memory>

#include "core/address_text.hpp"
#include "core/failure.hpp"
#include "core/helper_pool.hpp"

namespace rdmasio::detail {

std::vector<endpoint> look_up_for_listening(const std::string& where) {
  error_code failure;
  if (const endpoint only = make_endpoint(where, failure); !failure) {
    return {only};
  }
  const auto [host, service] = split_address(where);
  asio::io_context own(1);
  // Without a host it is every IPv4 address, as for a numeric port.
  const auto answers = asio::ip::tcp::resolver(own).resolve(
      host.empty() ? "0.0.0.0" : host, service, asio::ip::tcp::resolver::passive, failure);
  if (failure) {
    fail(failure, {}, {}, "while looking the name up");
  }
  std::vector<endpoint> found;
  for (const auto& each : answers) {
    if (const endpoint local = each.endpoint(); std::ranges::find(found, local) == found.end()) {
      found.push_back(local);
    }
  }
  return found;
}

std::future<std::vector<endpoint>> look_up_for_listening_later(std::string where) {
  const auto result = std::make_shared<std::promise<std::vector<endpoint>>>();
  std::future<std::vector<endpoint>> later = result->get_future();
  std::string key = "look up " + where;
  run_on_helper(std::move(key), [result, name = std::move(where)] {
    std::vector<endpoint> found;
    attempt([&] { found = look_up_for_listening(name); });
    result->set_value(std::move(found));
  });
  return later;
}

}  // namespace rdmasio::detail
