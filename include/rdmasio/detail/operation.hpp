#pragma once

#include <atomic>
#include <boost/asio/cancellation_type.hpp>
#include <boost/intrusive/list_hook.hpp>
#include <cstdint>
#include <memory>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/error.hpp>
#include <tuple>

namespace rdmasio::detail {

class cancel_link;
class io_engine;
class operation_owner;

/// The link of a `fifo` or a free list.
struct queue_hook {
  queue_hook* next;
};

/// The link of an `operation_queue`.
using wait_hook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

/// A pending operation, with the type of its handler erased.
class operation : public queue_hook, public wait_hook {
 public:
  enum class disposition : std::uint8_t { invoke, invoke_immediately, invoke_on_strand, discard };

  operation(const operation&) = delete;
  operation& operator=(const operation&) = delete;

  /// Frees the operation, then invokes or destroys its handler.
  void finish(disposition how) { finish_(*this, how); }

  error_code outcome;
  std::unique_ptr<const diagnostics> cause;  ///< Of a failure, if more is known than its code.
  operation_owner* owner = nullptr;          ///< Null once the operation has completed.
  cancel_link* link = nullptr;

  /// The `operation_queue` that it last joined, and its entry there. They make cancelling O(1).
  const void* queue = nullptr;
  wait_hook* entry;

  bool has_immediate_executor = false;
  bool is_parallel = false;  ///< Its handler may run while other handlers do.
  bool is_blocking = false;  ///< It has no handler: a thread waits for it.

 protected:
  /// Cheaper than a virtual function, whose table each constructor and destructor would set.
  using finisher = void (*)(operation& self, disposition how);

  explicit operation(finisher finish_derived) noexcept : finish_(finish_derived) {}
  ~operation() = default;

 private:
  finisher finish_;
};

/// An operation whose handler takes `(error_code, Results...)`.
template <class... Results>
class operation_for : public operation {
 public:
  std::tuple<Results...> results;

 protected:
  explicit operation_for(finisher finish_derived) : operation(finish_derived) {}
  ~operation_for() = default;
};

/// Connects a handler's cancellation slot to its operation. Whichever of the two ends first severs
/// the link under the engine's lock, so a signal may come late or from another thread.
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
