#pragma once

#include <memory>
#include <rdmasio/detail/service_socket.hpp>

#include "core/counted_core.hpp"

namespace rdmasio::detail {

/// The totals of the sockets that a server or a pool has had on one context. Its members take the
/// engine's lock.
class socket_account {
 public:
  explicit socket_account(const asio::any_io_executor& executor)
      : engine_(io_engine::of(executor)) {}

  /// From now on the socket's totals are a part of these, with what it has counted so far.
  connection_label add(connected_socket& socket);
  connection_label add(connection& socket);
  connection_label add(any_stream& socket);

  void add_to(socket_totals& sum) const noexcept;

  [[nodiscard]] io_engine& engine() const noexcept { return *engine_; }

 private:
  connection_label add(counted_core& socket);

  std::shared_ptr<io_engine> engine_;
  std::shared_ptr<socket_totals> past_ = std::make_shared<socket_totals>();
};

}  // namespace rdmasio::detail
