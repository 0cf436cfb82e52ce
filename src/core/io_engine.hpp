#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <rdmasio/context.hpp>
#include <rdmasio/detail/operation.hpp>

#include "core/failure.hpp"
#include "core/fifo.hpp"
#include "core/handler_memory.hpp"
#include "core/light_mutex.hpp"
#include "core/spin_policy.hpp"

namespace rdmasio::detail {

/// Membership of one of the loop's lists, which ends with the member.
template <class Item>
using tagged_hook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Item>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Item>
using tagged_list = boost::intrusive::list<Item, boost::intrusive::base_hook<tagged_hook<Item>>,
                                           boost::intrusive::constant_time_size<false>>;

/// Holds pending operations or descriptors, which must go when the context does.
class registered_object : public tagged_hook<registered_object> {
 public:
  virtual ~registered_object() = default;
  virtual void shut_down() = 0;
  virtual void add_traffic_to(counters& /*total*/) const {}
};

class operation_owner {
 public:
  virtual ~operation_owner() = default;

  /// Called only while `op` is pending with this owner.
  virtual void cancel(operation& op, asio::cancellation_type type) = 0;

  /// Starting an operation threw; the operation completes with `cause.code`.
  virtual void record(const diagnostics& cause) = 0;
};

/// A source of completions that the loop polls until it has gone quiet.
class poller : public tagged_hook<poller> {
 public:
  virtual ~poller() = default;

  /// Returns whether anything had completed.
  virtual bool poll() = 0;

  /// Asks to be woken by the next completion.
  virtual void request_wakeup() = 0;
};

/// Work put off until the handlers that are ready have run, so that it is done once for them all.
class deferred_task : public tagged_hook<deferred_task> {
 public:
  virtual ~deferred_task() = default;
  virtual void run_deferred() = 0;
};

/// An Asio wait that must not count as work. The loop starts it from inside a handler, the only
/// place where its work can be discounted.
class background_wait : public tagged_hook<background_wait> {
 public:
  virtual ~background_wait() = default;
  virtual void start_wait() = 0;
  virtual void cancel_wait() = 0;
};

/// All that rdmasio keeps for one execution context. One lock guards it and every object on it;
/// members need that lock unless they say otherwise. User code never runs under it.
class io_engine : public std::enable_shared_from_this<io_engine> {
 public:
  using guard = std::unique_lock<light_mutex>;

  /// The loop of the executor's context. Needs no lock.
  static std::shared_ptr<io_engine> of(const asio::any_io_executor& executor);

  /// `context` is the `io_context` behind `executor`, if it is one.
  io_engine(asio::any_io_executor executor, asio::io_context* context);

  [[nodiscard]] guard lock() { return guard(mutex_); }
  [[nodiscard]] light_mutex& mutex() noexcept { return mutex_; }

  /// Takes the lock and runs `body`, which queues `op` with `owner`, completes it, or throws.
  template <class Body>
  void start(operation& op, operation_owner& owner, Body&& body) {
    const bool may_be_immediate = op.has_immediate_executor;
    mutex_.lock();
    admit(op, owner, may_be_immediate);
    try {
      std::forward<Body>(body)();
    } catch (const std::exception&) {
      fail_to_start(op);
    }
    if (may_be_immediate) [[unlikely]] {
      unlock_and_finish_if_immediate();
    } else {
      mutex_.unlock();
    }
  }

  void complete(operation& op) {
    op.owner = nullptr;
    if (op.link != nullptr) {
      op.link->sever();
    }
    if (&op != starting_) {
      ready_.push(op);
    }
    request_iteration();
  }

  void complete(operation& op, const error_code& outcome) {
    op.outcome = outcome;
    complete(op);
  }

  void complete_all(fifo<operation>& waiting, const error_code& outcome);

  /// Aborts `op` if it is in `waiting`.
  bool abort_if_in(fifo<operation>& waiting, operation& op);

  /// Keeps `run()` alive for work that has no operation.
  void hold_work() {
    ++pending_;
    if (!work_) [[unlikely]] {
      begin_work();
    }
  }
  void release_work() {
    --pending_;
    request_iteration();
  }

  void register_object(registered_object& member) { add_once(objects_, member); }
  void keep_polling(poller& source) {
    add_once(pollers_, source);
    request_iteration();
  }
  /// A completion is due from `source`, which may be worth spinning for.
  void expect(poller& source) {
    if (spin_policy_.may_spin()) {
      keep_polling(source);
    }
  }
  void defer(deferred_task& task) {
    // A chore on the list has a turn coming already.
    if (!task.is_linked()) {
      deferred_.push_back(task);
      request_iteration();
    }
  }
  void keep_waiting(background_wait& wait);

  /// Takes the lock for the handler of a background wait, runs `on_ready`, and takes a turn.
  template <class OnReady>
  void wake(OnReady&& on_ready) {
    if (context_ != nullptr) {
      context_->get_executor().on_work_started();  // Asio counts this handler as finished work.
    }
    guard held(mutex_);
    const bool already_posted = std::exchange(iteration_posted_, true);
    try {
      std::forward<OnReady>(on_ready)();
    } catch (...) {
      iteration_posted_ = already_posted;
      request_iteration();  // For the rest, if the context is run again.
      throw;
    }
    iteration_posted_ = already_posted;
    run_iteration(held);
  }

  /// The one `Service` of this loop, made on first use. One that is constructed from the loop goes
  /// when the context shuts down.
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

  /// Changes whenever the chores have been done: work that sees the same value came back to back.
  [[nodiscard]] std::uint64_t burst() const noexcept { return burst_; }
  [[nodiscard]] bool in_iteration() const noexcept { return in_iteration_; }
  [[nodiscard]] bool is_shut_down() const noexcept { return shut_down_; }
  [[nodiscard]] const asio::any_io_executor& executor() const noexcept { return executor_; }
  [[nodiscard]] const asio::io_context* context() const noexcept { return context_; }

  void configure(context_options options);
  [[nodiscard]] spdlog::logger* logger() const noexcept { return logger_.get(); }
  [[nodiscard]] context_counters& totals() noexcept { return totals_; }
  [[nodiscard]] context_counters current_totals() const;

  /// Closes every object and destroys the pending handlers. Takes the lock.
  void shut_down();

 private:
  /// Its address stands for the type, and is cheaper to compare than a `type_index`.
  template <class Service>
  static inline char service_key = 0;

  struct service_slot {
    std::shared_ptr<void> object;
    bool needs_context = false;
  };

  template <class Item>
  static void add_once(tagged_list<Item>& list, std::type_identity_t<Item>& member) {
    if (!static_cast<tagged_hook<Item>&>(member).is_linked()) {
      list.push_back(member);
    }
  }

  void admit(operation& op, operation_owner& owner, bool may_be_immediate) {
    hold_work();
    op.owner = &owner;
    if (op.link != nullptr) {
      op.link->attach(*this);
    }
    if (may_be_immediate) {
      starting_ = &op;
    }
  }

  void request_iteration() {
    if (!in_iteration_ && !iteration_posted_) [[unlikely]] {
      post_iteration();
    }
  }

  void fail_to_start(operation& op) noexcept;
  void unlock_and_finish_if_immediate();
  void begin_work() noexcept;
  void post_iteration();
  void run_iteration(guard& held);
  void serve(guard& held);
  void end_iteration();
  std::size_t run_ready(std::size_t budget);
  void run_deferred_tasks();
  bool poll_all();
  bool settle_pollers();
  spin_policy::decision spin(guard& held);
  void start_background_waits();

  light_mutex mutex_;
  asio::any_io_executor executor_;
  asio::io_context* const context_;

  fifo<operation> ready_;
  operation* starting_ = nullptr;  // Being initiated, with an immediate executor.
  std::size_t pending_ = 0;
  std::optional<asio::any_io_executor> work_;

  tagged_list<registered_object> objects_;
  tagged_list<poller> pollers_;
  tagged_list<deferred_task> deferred_;
  tagged_list<background_wait> idle_waits_;
  tagged_list<background_wait> running_waits_;
  std::map<const void*, service_slot> services_;

  std::uint64_t burst_ = 1;
  bool in_iteration_ = false;
  bool iteration_posted_ = false;
  bool shut_down_ = false;

  handler_memory iteration_memory_;  // Completing an operation asks for a turn, and must not fail.
  spin_policy spin_policy_;
  std::shared_ptr<spdlog::logger> logger_;
  context_counters totals_;
};

}  // namespace rdmasio::detail
