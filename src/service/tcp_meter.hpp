#pragma once

#include <array>
#include <rdmasio/detail/tcp_operation.hpp>

#include "core/counted_core.hpp"

namespace rdmasio::detail {

/// Counts and logs the TCP connection of an `any_stream`, as an RDMA socket's core does its own.
/// Its members need the engine's lock.
class tcp_meter final : public counted_core {
 public:
  /// `directions` are the reads and the writes, and must outlive it.
  tcp_meter(io_engine& engine, const std::array<tcp_direction, 2>* directions,
            const endpoint& local, const endpoint& peer);

  [[nodiscard]] connection_label label() const noexcept override { return label_; }
  [[nodiscard]] counters traffic() const noexcept;
  void add_to(socket_totals& sum) const noexcept override;

  /// Reports the end, unless that is done. `fault` is the kernel's, if any, and is a loss.
  void end(const error_code& fault, const error_code& otherwise) noexcept;

  /// For a `tcp_ending` that closes the connection. Returns whether that is to report the end.
  [[nodiscard]] bool leave_end_to_close() noexcept;

  void cancel(operation& /*op*/, asio::cancellation_type /*type*/) override {}
  void close() override {}

 private:
  [[nodiscard]] bool was_reset() const noexcept {
    return directions_[0].has_reported_reset || directions_[1].has_reported_reset;
  }

  const std::array<tcp_direction, 2>& directions_;
  connection_label label_;
  bool is_open_ = true;
};

}  // namespace rdmasio::detail
