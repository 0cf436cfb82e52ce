#pragma once

#include "core/core.hpp"
#include "core/log.hpp"
#include "core/socket_totals.hpp"

namespace rdmasio::detail {

/// Counts and logs a failed connect that no RDMA socket reports: one over TCP, or one that was
/// cancelled because its time had passed. Needs the engine's lock.
void report_failed_connect(io_engine& engine, std::string_view peer,
                           const diagnostics& cause) noexcept;

/// Logs the end of a connection. If `loss` is set, that is a warning, and counts as a failure, in
/// `account` too unless that is null. Needs the engine's lock.
void report_connection_end(io_engine& engine, const connection_label& label, socket_totals* account,
                           const diagnostics& cause, const error_code& loss,
                           const counters& traffic) noexcept;

/// The core of a socket that has a part in its engine's totals.
class counted_core : public core, public counted_socket {
 public:
  explicit counted_core(io_engine& engine) : core(engine) { engine.sockets().add(*this); }

  /// Of its latest connection.
  [[nodiscard]] virtual connection_label label() const noexcept { return {}; }

 protected:
  void report_end(const diagnostics& cause, const error_code& loss,
                  const counters& traffic) noexcept {
    report_connection_end(engine(), label(), account.get(), cause, loss, traffic);
  }

 private:
  void before_destruction() noexcept final { engine().sockets().remove(*this); }
};

}  // namespace rdmasio::detail
