#pragma once

#include <boost/asio/awaitable.hpp>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <rdmasio/address_list.hpp>
#include <rdmasio/counters.hpp>
#include <rdmasio/detail/service_socket.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio {

struct connection_pool_limits {
  /// The connections kept open without demand, and the most that are idle, leased or connecting. A
  /// connect that has been overtaken does not count.
  std::size_t min_size = 0;
  std::size_t max_size = 16;

  std::chrono::milliseconds checkout_timeout{10'000};

  /// The longest that looking up one name, or trying one address, takes. After a sixth of it a
  /// checkout no longer waits for that, and the next address may overtake it.
  std::chrono::milliseconds connect_timeout{3000};

  /// An entry's backoff after a failed connect, with jitter from 50% to 100%. It doubles with each
  /// further failure, up to `longest_backoff`.
  std::chrono::milliseconds first_backoff{100};
  std::chrono::milliseconds longest_backoff{5000};

  /// How long an entry is suspended after a failure that a retry would not cure, with jitter from
  /// 100% to 200%. `async_checkout` lists those failures; a full server is not one of them.
  std::chrono::milliseconds refusal_pause{5000};

  /// Connections beyond `min_size` are closed after being idle for this long.
  std::chrono::milliseconds idle_timeout{60'000};

  /// How often idle connections are checked. Each is also checked just before it is leased.
  std::chrono::milliseconds check_interval{1000};
};

template <detail::service_socket Socket>
struct connection_pool_options {
  /// One address; for an `any_stream`, with its scheme.
  using target_type = std::conditional_t<detail::takes_tcp<Socket>, address_list, endpoint>;

  typename Socket::options_type socket{};
  connection_pool_limits limits{};

  /// Replaces the plain `async_connect`, to send private data, post receives or log in. It throws
  /// if it fails; throwing `rejected` counts as the server's refusal. Calls may overlap.
  std::function<boost::asio::awaitable<void>(Socket&, target_type)> connect{};
};

struct connection_pool_counters {
  std::size_t idle = 0;
  std::size_t leased = 0;
  std::size_t connecting = 0;
  std::size_t waiting = 0;  ///< Checkouts.
  std::uint64_t connects = 0;
  std::uint64_t failed_connects = 0;  ///< One for each address that was tried.
  std::uint64_t discarded = 0;        ///< Leases that were not given back.
  std::uint64_t found_dead = 0;       ///< Connections that were found dead or unfit for use.
  connection_totals rdma{};
  connection_totals tcp{};
  failure_counts failures{};  ///< Failed connects and checkouts, and lost connections.
};

namespace detail {

class connection_pool_core;
class pooled;

/// A `lease` of any type.
class loan {
 public:
  loan() = default;
  loan(loan&& other) noexcept = default;
  loan& operator=(loan&& other) noexcept;
  ~loan() { discard(); }

  void give_back();
  void discard() noexcept;
  [[nodiscard]] bool is_held() const noexcept { return held_ != nullptr; }

  /// Throws `wrong_state` unless it is held.
  [[nodiscard]] void* socket() const;

 private:
  friend connection_pool_core;

  std::weak_ptr<connection_pool_core> pool_;
  std::shared_ptr<pooled> held_;
};

}  // namespace detail

/// The sole use of one connection of a pool. **Unless it is given back, the connection is
/// aborted**, so that a request that failed or timed out cannot leave its reply for the next
/// borrower. It may outlive the pool.
template <detail::service_socket Socket>
class lease {
 public:
  explicit operator bool() const noexcept { return loan_.is_held(); }

  /// These throw `wrong_state` if the lease is empty.
  Socket& operator*() const { return *static_cast<Socket*>(loan_.socket()); }
  Socket* operator->() const { return &**this; }

  /// Call it when every reply has been read and no operation is pending. It empties the lease.
  void give_back() { loan_.give_back(); }

  /// Aborts the connection and empties the lease, as destruction does.
  void discard() noexcept { loan_.discard(); }

 private:
  template <detail::service_socket>
  friend class connection_pool;

  detail::loan loan_;
};

/// What every `connection_pool` can do. All members but destruction are thread-safe.
class connection_pool_base {
 public:
  using executor_type = boost::asio::any_io_executor;

  connection_pool_base(const connection_pool_base&) = delete;
  connection_pool_base& operator=(const connection_pool_base&) = delete;

  /// Aborts the checkouts and closes the idle connections, as destruction does. Leases stay usable.
  void close();

  [[nodiscard]] connection_pool_counters counters() const;

  /// Why the last connect or checkout failed, or what a cancelled checkout was waiting for.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

  /// A copy of the last refusal by a server's application. Keep it while you use its `data()`.
  [[nodiscard]] rdmasio::rejection rejection() const;

  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }

 protected:
  explicit connection_pool_base(const executor_type& executor)
      : io_(detail::bind_to_engine(executor)) {}
  ~connection_pool_base();

  void start_checkout(detail::operation& op, detail::loan& result);

  detail::bound_executor io_;
  std::shared_ptr<detail::connection_pool_core> core_;
};

/// Connections to any of a list of servers, of type `stream`, `channel`, `connection` or
/// `any_stream`. Each new one goes to the first entry that works, and that has not failed lately.
/// It never sends anything again: whether a failed request can be repeated is for the caller to
/// say. Only checkouts and connects in progress keep `run()` alive.
template <detail::service_socket Socket>
class connection_pool : public connection_pool_base {
 public:
  using options_type = connection_pool_options<Socket>;

  /// Throws `invalid_option` or `malformed_address`. Names are looked up at each connect.
  connection_pool(const executor_argument& executor, const address_list& servers,
                  const options_type& options = {});

  /// Completes with `(error_code, lease<Socket>)`, oldest call first: `timed_out` after
  /// `checkout_timeout`, or `wrong_state` once it is closed. While it has no connection, and every
  /// entry has failed in a way that waiting would not cure, it fails at once: with `rejected`,
  /// `protocol_error`, `private_data_too_long`, `malformed_address`, `invalid_option` or
  /// `exceeds_device_limit`. Any cancellation, as by a shorter `timeout`, loses nothing.
  template <token_for<lease<Socket>> Token = default_token>
  auto async_checkout(Token&& token = {}) {
    return detail::initiate<lease<Socket>>(io_, std::forward<Token>(token), [this](auto& op) {
      start_checkout(op, std::get<0>(op.results).loan_);
    });
  }
};

extern template class connection_pool<stream>;
extern template class connection_pool<channel>;
extern template class connection_pool<connection>;
extern template class connection_pool<any_stream>;

}  // namespace rdmasio
