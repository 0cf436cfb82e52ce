#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_allocator.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/version.hpp>
#include <memory>
#include <optional>
#include <rdmasio/detail/current_cause.hpp>
#include <rdmasio/detail/delivery.hpp>
#include <rdmasio/detail/operation.hpp>
#include <rdmasio/detail/recycler.hpp>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>

#if BOOST_ASIO_VERSION >= 102800
#include <boost/asio/associated_immediate_executor.hpp>
#endif

namespace rdmasio::detail {

/// A fallback executor. Getting this type back shows that a handler names no executor of its own.
struct no_executor {
  template <class Function>
  void execute(Function function) const;
  friend bool operator==(const no_executor&, const no_executor&) = default;
};

template <class Handler>
concept names_executor =
    !std::is_same_v<boost::asio::associated_executor_t<Handler, no_executor>, no_executor>;

#if BOOST_ASIO_VERSION >= 102800
template <class Handler>
concept names_immediate_executor = !std::is_same_v<
    boost::asio::associated_immediate_executor_t<Handler, boost::asio::any_io_executor>,
    boost::asio::associated_immediate_executor_t<void (*)(), boost::asio::any_io_executor>>;
#else
template <class Handler>
concept names_immediate_executor = false;
#endif

template <class Executor>
struct work_guard_for : boost::asio::executor_work_guard<Executor> {
  using boost::asio::executor_work_guard<Executor>::executor_work_guard;
};

/// Asio's own guard does not compile for a strand on an `any_io_executor`.
template <class Inner>
struct work_guard_for<boost::asio::strand<Inner>> {
  explicit work_guard_for(boost::asio::strand<Inner> of)
      : work(of.get_inner_executor()), strand(std::move(of)) {}
  [[nodiscard]] const boost::asio::strand<Inner>& get_executor() const noexcept { return strand; }

  work_guard_for<Inner> work;
  boost::asio::strand<Inner> strand;
};

template <class Handler, class... Results>
class handler_operation final : public operation_for<Results...> {
  using executor_type = boost::asio::associated_executor_t<Handler, boost::asio::any_io_executor>;
  using work_guard = work_guard_for<executor_type>;
  using bound_allocator = boost::asio::associated_allocator_t<Handler, recycler<void>>;

  // Adapters such as `as_tuple` may report the standard allocator where none was bound.
  static constexpr bool uses_recycler = std::is_same_v<bound_allocator, std::allocator<void>>;
  using allocator_type = typename std::allocator_traits<std::conditional_t<
      uses_recycler, recycler<void>, bound_allocator>>::template rebind_alloc<handler_operation>;
  using allocator_traits = std::allocator_traits<allocator_type>;

  // True of every coroutine.
  static constexpr bool may_use_own_strand =
      std::is_same_v<allocator_type, recycler<handler_operation>> && names_executor<Handler> &&
      std::is_same_v<executor_type, boost::asio::any_io_executor>;

 public:
  template <class From>
  [[gnu::always_inline]] static operation_for<Results...>& create(From&& handler,
                                                                  const bound_executor& io) {
    allocator_type allocator = allocator_of(handler);
    auto release = [&allocator](handler_operation* block) {
      allocator_traits::deallocate(allocator, block, 1);
    };
    std::unique_ptr<handler_operation, decltype(release)> block(
        allocator_traits::allocate(allocator, 1), release);
    new (block.get()) handler_operation(std::forward<From>(handler), io);
    return *block.release();
  }

 private:
  static void finish_erased(operation& erased, operation::disposition how) {
    auto& self = static_cast<handler_operation&>(erased);
    if (self.work_ || self.cause || how != operation::disposition::invoke ||
        (may_use_own_strand && self.is_parallel)) [[unlikely]] {
      self.finish_indirectly(how);
      return;
    }
    Handler handler(std::move(self.handler_));
    const error_code outcome = self.outcome;
    std::tuple<Results...> results(std::move(self.results));
    self.destroy(handler);
    call(handler, outcome, results);
  }

  [[gnu::always_inline]] static void call(Handler& handler, const error_code& outcome,
                                          std::tuple<Results...>& results) {
    if constexpr (sizeof...(Results) == 0) {
      std::move(handler)(outcome);
    } else {
      static_assert(sizeof...(Results) == 1);
      std::move(handler)(outcome, std::move(std::get<0>(results)));
    }
  }

  struct upcall {
    // Not `bind_allocator`, whose wrapper would make `dispatch` go through the executor twice.
    using allocator_type = handler_operation::allocator_type;
    [[nodiscard]] allocator_type get_allocator() const noexcept { return allocator_of(handler); }

    void operator()() {
      enter_handler();
      const cause_scope explained(cause.get());
      call(handler, outcome, results);
    }

    Handler handler;
    error_code outcome;
    std::unique_ptr<const diagnostics> cause;
    std::tuple<Results...> results;
  };

  template <class From>
  handler_operation(From&& handler, const bound_executor& io)
      : operation_for<Results...>(finish_erased), handler_(std::forward<From>(handler)) {
    if (!is_direct(io)) [[unlikely]] {
      track_work(io);
    }
    if constexpr (names_immediate_executor<Handler>) {
      this->has_immediate_executor = true;
      io_ = &io.executor;
    }
    auto slot = boost::asio::get_associated_cancellation_slot(handler_);
    if (slot.is_connected()) {
      this->link = &slot.template emplace<cancel_link>(*this);
    }
  }

  [[gnu::always_inline]] ~handler_operation() = default;

  static allocator_type allocator_of([[maybe_unused]] const Handler& handler) {
    if constexpr (uses_recycler) {
      return {};
    } else {
      return allocator_type(boost::asio::get_associated_allocator(handler, recycler<void>()));
    }
  }

  [[nodiscard]] bool is_direct(const bound_executor& io) const {
    using native = boost::asio::io_context::executor_type;
    if constexpr (!names_executor<Handler>) {
      return io.how == delivery::direct;
    } else if constexpr (std::is_same_v<executor_type, native>) {
      return &boost::asio::get_associated_executor(handler_).context() == io.context;
    } else if constexpr (std::is_same_v<executor_type, boost::asio::any_io_executor>) {
      // Cheaper than comparing erased executors, or than `target<native>()`, which checks the type
      // again. If it misses, the handler is merely dispatched.
      const executor_type& named = boost::asio::get_associated_executor(handler_, io.executor);
      return &named.target_type() == &typeid(native) &&
             &static_cast<const native*>(named.template target<void>())->context() == io.context;
    } else {
      return false;
    }
  }

  [[gnu::noinline]] void track_work(const bound_executor& io) {
    if constexpr (may_use_own_strand) {
      this->is_parallel = is_own_strand(boost::asio::get_associated_executor(handler_), io.context);
      if (this->is_parallel) {
        return;
      }
    }
    const work_guard& work =
        work_.emplace(boost::asio::get_associated_executor(handler_, io.executor));
    if constexpr (names_executor<Handler>) {
      this->is_parallel = delivery_through(work.get_executor(), io.context) == delivery::parallel;
    } else {
      this->is_parallel = io.how == delivery::parallel;
    }
  }

  /// Frees the operation before the handler runs, so that the handler can reuse the memory. It
  /// takes the allocator from the moved handler, which may own it.
  [[gnu::always_inline]] void destroy(const Handler& moved_out) noexcept {
    allocator_type allocator = allocator_of(moved_out);
    this->~handler_operation();
    allocator_traits::deallocate(allocator, this, 1);
  }

  upcall take_upcall() {
    upcall taken{std::move(handler_), this->outcome, std::move(this->cause),
                 std::move(this->results)};
    destroy(taken.handler);
    return taken;
  }

  [[gnu::noinline]] void finish_indirectly(operation::disposition how) {
    if (how == operation::disposition::discard) {
      take_upcall();
    } else if (how == operation::disposition::invoke_immediately) {
      finish_immediately();
    } else if (work_) {
      const work_guard work(std::move(*work_));
      finish_on(work.get_executor());
    } else if (!this->is_parallel || how == operation::disposition::invoke_on_strand) {
      take_upcall()();
    } else if constexpr (may_use_own_strand) {
      dispatch_to_own_strand(boost::asio::get_associated_executor(handler_), *this);
    }
  }

  template <class Executor>
  void finish_on(const Executor& executor) {
    boost::asio::dispatch(executor, take_upcall());
  }

  void finish_immediately() {
#if BOOST_ASIO_VERSION >= 102800
    if constexpr (names_immediate_executor<Handler>) {
      const auto executor = boost::asio::get_associated_immediate_executor(handler_, *io_);
      if constexpr (names_executor<Handler>) {
        // As in Asio, the handler still goes on from there to its own executor.
        const executor_type own = boost::asio::get_associated_executor(handler_, *io_);
        boost::asio::dispatch(executor, boost::asio::bind_executor(own, take_upcall()));
      } else {
        finish_on(executor);
      }
    }
#endif
  }

  Handler handler_;
  std::optional<work_guard> work_;
  const boost::asio::any_io_executor* io_;  // With an immediate executor, during initiation only.
};

}  // namespace rdmasio::detail
