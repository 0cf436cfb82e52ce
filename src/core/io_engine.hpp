#pragma once

#include <poll.h>

#include <boost/asio/any_io_executor.hpp>
#include <boost/assert.hpp>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <rdmasio/context.hpp>
#include <rdmasio/detail/operation.hpp>
#include <thread>
#include <vector>

#include "core/background_driver.hpp"
#include "core/blocking_driver.hpp"
#include "core/dispatcher.hpp"
#include "core/failure.hpp"
#include "core/fork_handling.hpp"
#include "core/light_mutex.hpp"
#include "core/log_queue.hpp"
#include "core/operation_queue.hpp"
#include "core/process_totals.hpp"
#include "core/process_wide.hpp"
#include "core/scope_exit.hpp"
#include "core/tagged_list.hpp"

namespace rdmasio::detail {

/// An object with pending operations or descriptors, which must end when its context does.
class registered_object : public tagged_hook<registered_object> {
 public:
  virtual ~registered_object() = default;

  /// The first step of the context's end. Returns true if the object has aborted its operations and
  /// stays open for now, and false to be shut down at once.
  virtual bool begin_shutdown() { return false; }

  /// Aborts its operations. A socket may go on closing; the engine waits for that.
  virtual void shut_down() = 0;
};

class operation_owner {
 public:
  virtual ~operation_owner() = default;

  /// Called only while `op` is pending with this owner. Takes constant time.
  virtual void cancel(operation& op, asio::cancellation_type type) = 0;

  /// Called if starting an operation threw. The operation then completes with `cause.code`.
  virtual void record(const diagnostics& cause) = 0;

  /// What is known of the failure that an operation is about to complete with.
  [[nodiscard]] virtual diagnostics explain(const error_code& code) const { return {code}; }

  /// The step of `op`, which is about to be cancelled, with what it waits for as the detail. Empty
  /// if that is plain from the operation itself.
  [[nodiscard]] virtual diagnostics explain_wait(const operation& /*op*/) const { return {}; }
};

/// A CQ, as the engine sees it. The engine polls it until it is empty and armed.
class poller : public tagged_hook<poller> {
 public:
  virtual ~poller() = default;

  /// Returns whether anything had completed.
  virtual bool poll() = 0;

  /// Arms the CQ, so that its next completion raises an event.
  virtual void request_wakeup() = 0;
};

/// Work that runs after the handlers that are ready, so that it is done once for all of them. It is
/// also how a completion callback, which must not poll or destroy anything, gets that done.
class deferred_task : public tagged_hook<deferred_task> {
 public:
  virtual ~deferred_task() = default;
  virtual void run_deferred() = 0;
};

/// The RDMA state of one execution context. It polls, posts, and runs the protocols and their
/// timers. It never runs user code: completed operations and log records go to its `dispatcher`.
/// So any thread may drive it: normally one of the context's, and otherwise one that is in a
/// blocking call, or the background thread.
///
/// One lock guards the engine and every object on it. Members need it unless they say otherwise.
class io_engine : public std::enable_shared_from_this<io_engine> {
 public:
  using guard = dispatcher::guard;

  /// How long `exit` and `fork` wait for the lock, which their own thread holds if a signal handler
  /// has called them.
  static constexpr std::chrono::milliseconds lock_patience{1000};

  /// The engine of the executor's context. Call it without the lock.
  static std::shared_ptr<io_engine> of(const asio::any_io_executor& executor);

  explicit io_engine(context_executor executor) : dispatcher_(*this, std::move(executor)) {
    descriptors_.reserve(16);  // More than a few devices need, so no allocation comes once warm.
  }

  [[nodiscard]] guard lock() { return guard(mutex_); }
  [[nodiscard]] light_mutex& mutex() noexcept { return mutex_; }

  // ---- Operations ----

  /// Takes the lock and runs `body`, which queues `op` with `owner`, completes it, or throws.
  template <class Body>
  void start(operation& op, operation_owner& owner, Body&& body) {
    mutex_.lock();
    dispatcher_.hold_work();
    op.owner = &owner;
    if (op.link != nullptr) {
      op.link->attach(*this);
    }
    if (op.has_immediate_executor || op.is_parallel) [[unlikely]] {
      admit_special(op);
    }
    try {
      std::forward<Body>(body)();
    } catch (const std::exception&) {
      fail_to_start(op);
    }
    if (starting_ != nullptr) [[unlikely]] {
      unlock_and_finish_if_immediate();
    } else {
      mutex_.unlock();
    }
  }

  /// The same for an operation that `is_blocking`. This needs the lock.
  template <class Body>
  void start_blocking(operation& op, operation_owner& owner, Body&& body) {
    op.owner = &owner;
    try {
      std::forward<Body>(body)();
    } catch (const std::exception&) {
      fail_to_start(op);
    }
  }

  /// Drives the engine until `thread` is released, for `limit` at most. With a limit of zero it
  /// drives once, and `blocking().prepare()` is not needed.
  void wait_for_release(blocked_thread& thread, blocking_driver::clock::duration limit) noexcept;

  /// Ends a blocking call. It never returns if another thread is ending the process, which has
  /// closed the sockets: with TCP the caller would see no failure, and may not be ready for one.
  void stay_if_exiting() noexcept {
    if (is_exiting()) [[unlikely]] {
      stay_unless_exiting_here();
    }
  }

  void complete(operation& op) {
    BOOST_ASSERT(op.owner != nullptr);
    op.owner = nullptr;
    if (op.link != nullptr) {
      op.link->sever();
    }
    if (op.is_blocking) [[unlikely]] {
      op.finish(operation::disposition::invoke);
    } else if (&op != starting_) {
      dispatcher_.push(op);
    }
  }

  void complete(operation& op, const error_code& outcome) {
    op.outcome = outcome;
    if (outcome) [[unlikely]] {
      attach_cause(op);
    }
    complete(op);
  }

  void complete_all(operation_queue<>& waiting, const error_code& outcome);

  /// Aborts `op` and returns true if it is in `waiting`.
  bool abort_if_in(operation_queue<>& waiting, operation& op);

  /// Keeps `run()` alive for work that has no operation.
  void hold_work() { dispatcher_.hold_work(); }
  void release_work() { dispatcher_.release_work(); }

  // ---- What objects register ----

  void register_object(registered_object& object) { objects_.push_back(object); }
  void add_watch(descriptor_watch& watch);

  /// A connection counts from the start of its handshake until its QP is gone. It is counted even
  /// if this throws.
  void add_connection();
  void remove_connection() noexcept;

  void keep_polling(poller& source) {
    if (!source.is_linked()) {
      pollers_.push_back(source);
    }
    dispatcher_.request_iteration();
  }

  /// Says that a completion is due from `source`, which may be worth spinning for.
  void expect(poller& source) {
    if (dispatcher_.may_spin()) {
      keep_polling(source);
    }
  }

  void defer(deferred_task& task) {
    // An iteration has been requested already for a task that is in the list.
    if (!task.is_linked()) {
      deferred_.push_back(task);
      dispatcher_.request_iteration();
    }
  }

  /// For work on the buffer of a pending operation, which must wait while the engine
  /// `is_in_background`. `task` runs in the context's next poll iteration.
  void defer_to_context(deferred_task& task) {
    BOOST_ASSERT(is_in_background_);
    if (!task.is_linked()) {
      for_context_.push_back(task);
      dispatcher_.request_iteration();
    }
  }

  /// Runs `step` for a thread that is not running the context.
  template <class Step>
  void run_in_background(Step&& step) {
    BOOST_ASSERT(!is_in_background_);
    is_in_background_ = true;
    const scope_exit leave([this] { is_in_background_ = false; });
    std::forward<Step>(step)();
  }

  /// The one `Service` of this engine, made on first use. A service whose constructor takes the
  /// engine is destroyed when the context shuts down; the others last as long as the engine.
  template <class Service>
  Service& service() {
    service_slot& slot = services_[&service_key<Service>];
    if (!slot.object) {
      if constexpr (std::is_constructible_v<Service, io_engine&>) {
        slot = {std::make_shared<Service>(*this), true};
      } else {
        slot = {std::make_shared<Service>(), false};
      }
    }
    return *static_cast<Service*>(slot.object.get());
  }

  // ---- Steps, for whichever thread drives the engine ----

  /// Polls each CQ that is not known to be armed and empty. Returns whether anything had completed.
  bool poll();

  /// Arms those CQs, and polls once more. Returns true if they are all empty.
  bool arm();

  /// Returns whether there were any.
  bool run_deferred_tasks();
  void cancel_waits();

  /// Does all that is due, without the execution context: reads the descriptors, polls, runs the
  /// deferred tasks and arms the CQs. Returns false if it stopped early, with work left.
  bool drive() noexcept;

  /// The same, and then sleeps without the lock until more may be due, for 1 ms at most.
  void drive_and_wait() noexcept;

  /// Calls the watch of `descriptor`, if it still has one.
  void notify_watch(int descriptor);

  /// Whether `drive` has anything to do.
  [[nodiscard]] bool has_work();

  /// Appends the descriptors that show new work once `drive` has returned true.
  void list_descriptors(std::vector<pollfd>& list) const;

  [[nodiscard]] bool has_pollers() const noexcept { return !pollers_.empty(); }
  [[nodiscard]] std::int64_t poller_count() const noexcept;
  [[nodiscard]] bool has_tasks_for_any_thread() const noexcept { return !deferred_.empty(); }
  [[nodiscard]] bool has_deferred_tasks() const noexcept {
    return !deferred_.empty() || !for_context_.empty();
  }

  // ---- State ----

  /// Changes each time the deferred tasks have run. Operations that see the same value were started
  /// back to back, and are worth batching.
  [[nodiscard]] std::uint64_t burst() const noexcept { return burst_; }
  [[nodiscard]] bool in_iteration() const noexcept { return dispatcher_.in_iteration(); }

  /// Whether the application may have left its buffers behind. With TCP, a pending read into a
  /// local array is harmless once the context has stopped running, and so it must be here.
  [[nodiscard]] bool is_in_background() const noexcept { return is_in_background_; }

  [[nodiscard]] bool has_connections() const noexcept { return connections_ != 0; }

  /// Whether a forked child must leave it alone; see `fork_handling`. Needs no lock.
  [[nodiscard]] bool is_abandoned() const noexcept { return fork_.is_abandoned(); }

  /// Whether another thread is in a poll iteration or a blocking call.
  [[nodiscard]] bool has_other_threads() const noexcept;
  [[nodiscard]] bool is_exiting() const noexcept { return exiting_thread_ != std::thread::id(); }
  [[nodiscard]] bool is_shut_down() const noexcept { return dispatcher_.is_stopped(); }
  [[nodiscard]] const asio::any_io_executor& executor() const noexcept {
    return dispatcher_.executor().get();
  }
  [[nodiscard]] dispatcher& handlers() noexcept { return dispatcher_; }
  [[nodiscard]] background_driver& background() noexcept { return background_; }
  [[nodiscard]] blocking_driver& blocking() noexcept { return blocking_; }
  [[nodiscard]] fork_handling& forks() noexcept { return fork_; }
  [[nodiscard]] log_queue& logs() noexcept { return logs_; }
  [[nodiscard]] socket_register& sockets() noexcept { return sockets_; }

  /// All but the traffic, which `current_totals` adds.
  [[nodiscard]] context_counters& totals() noexcept { return totals_; }
  [[nodiscard]] context_counters current_totals() const;
  void count_failed_handshake(const error_code& cause) noexcept {
    ++totals_.failed_handshakes;
    sockets_.count_failure(cause);
  }

  void use_executor(context_executor executor);

  /// Takes the lock.
  void configure(context_options options);

  /// Stops the dispatcher, aborts every operation and destroys its handler. Connected sockets stay
  /// open, because the destructor of an owner may still abort one. Takes the lock.
  void begin_shutdown();

  /// Closes every object, waits for the sockets to deliver what was written, and lets go of the
  /// context. Takes the lock.
  void finish_shutdown();

  /// Stops the dispatcher, and closes every object. Takes the lock, and returns false if it cannot.
  bool begin_exit();

  /// In a forked child: lets go of the parent's descriptors, and fails what depends on them.
  void take_over();

 private:
  /// Its address stands for the type, and is cheaper to compare than a `type_index`.
  template <class Service>
  static inline char service_key = 0;

  struct service_slot {
    std::shared_ptr<void> object;
    bool needs_context = false;
  };

  void admit_special(operation& op);
  void fail_to_start(operation& op) noexcept;
  static void attach_cause(operation& op) noexcept;
  void unlock_and_finish_if_immediate();
  void stay_unless_exiting_here() noexcept;
  void shut_down_objects();
  bool poll_descriptors();
  void read_descriptors();
  void start_background_progress() noexcept;
  void retry_background_progress();

  light_mutex mutex_;
  operation* starting_ = nullptr;  // Being initiated, with an immediate executor.
  std::uint64_t burst_ = 1;
  bool is_in_background_ = false;
  dispatcher dispatcher_;
  blocking_driver blocking_{*this};

  tagged_list<registered_object> objects_;
  tagged_list<poller> pollers_;
  tagged_list<deferred_task> deferred_;
  tagged_list<deferred_task> for_context_;
  tagged_list<descriptor_watch> watches_;
  std::map<const void*, service_slot> services_;

  std::size_t connections_ = 0;
  std::thread::id exiting_thread_;
  bool is_active_ = false;           // It is among this process's `active_engines`.
  std::vector<pollfd> descriptors_;  // Kept for its memory.

  background_driver background_{*this};
  log_queue logs_{*this};
  context_counters totals_;
  socket_register sockets_;

  // Last, because another thread may fork or add the totals up at any time.
  fork_handling fork_{*this};
  process_share share_{*this};
};

}  // namespace rdmasio::detail
