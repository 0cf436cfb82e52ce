#pragma once

#include <rdmasio/rpc/client.hpp>

#include "rpc/link.hpp"
#include "service/connection_pool_core.hpp"

namespace rdmasio::detail::calls {

/// A client's connection, as its pool sees it. A connect succeeds only with the server's hello, so
/// no call is lost on a TCP connection that a full server is about to reset.
class client_socket final : public pooled {
 public:
  /// Throws `invalid_option`.
  client_socket(const asio::any_io_executor& executor, const rpc::client_options& options);

  asio::awaitable<void> connect(scheme over, endpoint where) override;
  void abort() override;
  void close() override;
  void forget_borrower() override {}
  void count_in(socket_account& /*account*/) override {}
  [[nodiscard]] socket_condition condition() override;
  [[nodiscard]] diagnostics explanation() const override;
  [[nodiscard]] rejection last_rejection() const override;
  [[nodiscard]] void* socket() override { return this; }

  // These hold once it has connected.
  [[nodiscard]] connected in_use() noexcept;
  [[nodiscard]] protocol rules() const noexcept { return {own_, server_}; }
  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }
  [[nodiscard]] const address_list::entry& address() const noexcept { return address_; }

 private:
  template <class Socket>
  asio::awaitable<void> exchange_hellos(Socket& socket);
  [[nodiscard]] bool is_over_tcp() const noexcept { return address_.scheme == scheme::tcp; }

  channel rdma_;
  any_stream tcp_;
  hello own_;
  hello server_;
  address_list::entry address_;
  protection_domain domain_;
};

}  // namespace rdmasio::detail::calls
