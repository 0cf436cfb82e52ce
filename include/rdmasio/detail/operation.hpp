#pragma once

#include <atomic>
#include <boost/asio/cancellation_type.hpp>
#include <cstdint>
#include <rdmasio/error.hpp>
#include <tuple>

namespace rdmasio::detail {

class cancel_link;
class io_engine;
class operation_owner;

struct queue_hook {
  queue_hook* next;
};

/// A pending operation, whatever its handler. It waits in one queue at a time.
class operation : public queue_hook {
 public:
  enum class disposition : std::uint8_t { invoke, invoke_immediately, discard };

  operation(const operation&) = delete;
  operation& operator=(const operation&) = delete;

  /// Frees the operation, then deals with its handler.
  virtual void finish(disposition how) = 0;

  error_code outcome;
  operation_owner* owner = nullptr;
  cancel_link* link = nullptr;
  bool has_immediate_executor = false;

 protected:
  operation() = default;
  ~operation() = default;
};

/// An operation whose handler takes `(error_code, Results...)`.
template <class... Results>
class operation_for : public operation {
 public:
  std::tuple<Results...> results;

 protected:
  ~operation_for() = default;
};

/// Sits in a handler's cancellation slot. It and its operation each sever the link when they end,
/// under the engine's lock, so a signal may come late or from another thread.
class cancel_link {
 public:
  explicit cancel_link(operation& target) noexcept : target_(&target) {}
  cancel_link(const cancel_link&) = delete;
  cancel_link& operator=(const cancel_link&) = delete;
  ~cancel_link();

  void operator()(boost::asio::cancellation_type type);

  void attach(io_engine& engine) noexcept { engine_.store(&engine, std::memory_order_release); }
  void sever() noexcept { engine_.store(nullptr, std::memory_order_release); }

 private:
  operation* target_;
  std::atomic<io_engine*> engine_ = nullptr;
};

}  // namespace rdmasio::detail
