#pragma once

#include <rdmasio/detail/io_object.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/endpoint.hpp>
#include <string>
#include <vector>

namespace rdmasio {

/// Turns host and service names into endpoints, on a helper thread. Lookups run side by side, and
/// every type of cancellation ends one at once.
class resolver : public detail::io_object {
 public:
  using results_type = std::vector<endpoint>;

  explicit resolver(const executor_argument& executor) : io_object(executor.get()) {}

  /// Completes with `(error_code, results_type)`: at least one endpoint, or `host_not_found`,
  /// `host_not_found_try_again`, `service_not_found` or `malformed_address`. An empty host gives
  /// the wildcard addresses.
  template <token_for<results_type> Token = default_token>
  auto async_resolve(std::string host, std::string service, Token&& token = {}) {
    return detail::initiate<results_type>(
        io_, std::forward<Token>(token),
        [this](auto& op, const std::string& name, const std::string& port) {
          this->start(op, name, port);
        },
        std::move(host), std::move(service));
  }

  /// The same for `host:service`, and for all that `make_endpoint` takes.
  template <token_for<results_type> Token = default_token>
  auto async_resolve(std::string address, Token&& token = {}) {
    return detail::initiate<results_type>(
        io_, std::forward<Token>(token),
        [this](auto& op, const std::string& text) { this->start(op, text); }, std::move(address));
  }

  /// Aborts every pending lookup.
  void cancel();

  /// The last failure.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

 private:
  void start(detail::operation_for<results_type>& op, const std::string& host,
             const std::string& service);
  void start(detail::operation_for<results_type>& op, const std::string& address);
};

}  // namespace rdmasio
