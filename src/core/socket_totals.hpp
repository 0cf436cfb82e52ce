// Totals over many sockets. A socket counts only for itself, and the sums are made when somebody
// asks, so they cost a transfer nothing.
#pragma once

#include <memory>
#include <rdmasio/counters.hpp>

#include "core/tagged_list.hpp"

namespace rdmasio::detail {

/// If memory is short, the failure goes uncounted.
void count_failure(failure_counts& counts, const error_code& code,
                   std::uint64_t times = 1) noexcept;
void add_failures(failure_counts& counts, const failure_counts& more) noexcept;

struct socket_totals {
  socket_totals& operator+=(const socket_totals& more) noexcept;

  connection_totals rdma;
  connection_totals tcp;
  failure_counts failures;
};

class counted_socket : public tagged_hook<counted_socket> {
 public:
  virtual ~counted_socket() = default;

  /// Adds all but the failures, which are counted when they happen.
  virtual void add_to(socket_totals& sum) const noexcept = 0;

  /// Of its server or pool, if any: the failures, and the totals of the sockets that are gone.
  std::shared_ptr<socket_totals> account;
};

/// The sockets of one engine. Its members need the engine's lock.
class socket_register {
 public:
  void add(counted_socket& socket) noexcept { live_.push_back(socket); }

  /// Keeps the totals of a socket that is about to be destroyed.
  void remove(counted_socket& socket) noexcept;

  void count_failure(const error_code& code) noexcept {
    detail::count_failure(past_.failures, code);
  }

  void add_to(socket_totals& sum) const noexcept;

  /// The same for only the sockets of `account`.
  void add_to(socket_totals& sum, const socket_totals& account) const noexcept;

 private:
  tagged_list<counted_socket> live_;
  socket_totals past_;
};

}  // namespace rdmasio::detail
