#pragma once

#include <memory>
#include <rdmasio/detail/io_object.hpp>
#include <utility>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// The state behind an I/O object. Its members need the engine's lock.
class core : public operation_owner, public registered_object {
 public:
  explicit core(io_engine& engine) : engine_(engine.shared_from_this()) {
    engine.register_object(*this);
  }
  core(const core&) = delete;
  core& operator=(const core&) = delete;
  ~core() override = default;

  /// Aborts every operation and releases every native object.
  virtual void close() = 0;

  /// Called when the I/O object is closed or destroyed. Returns true if the core has work left, and
  /// will destroy itself afterwards.
  virtual bool outlive_handle() { return false; }

  /// Closes and deletes it. The caller keeps the engine alive.
  void destroy();

  void shut_down() override { close(); }
  void record(const diagnostics& cause) override { last_failure_ = cause; }
  [[nodiscard]] diagnostics explain(const error_code& code) const override {
    return last_failure_.code == code ? last_failure_ : diagnostics{code};
  }

  [[nodiscard]] const diagnostics& last_failure() const noexcept { return last_failure_; }
  [[nodiscard]] io_engine& engine() const noexcept { return *engine_; }

  /// Takes the lock and runs `body`; see `io_engine::start`.
  template <class Body>
  void start(operation& op, Body&& body) {
    engine_->start(op, *this, std::forward<Body>(body));
  }

  /// Takes the lock and runs a synchronous call, recording what it throws.
  template <class Call>
  decltype(auto) locked(Call&& call) {
    const std::scoped_lock held(engine_->mutex());
    try {
      return std::forward<Call>(call)();
    } catch (const diagnosed_error&) {
      record_current();
      throw;
    }
  }

 protected:
  /// Called after the last `close`.
  virtual void before_destruction() noexcept {}

  /// Needs the locks of both loops.
  void move_to(io_engine& other) {
    registered_object::unlink();
    engine_ = other.shared_from_this();
    other.register_object(*this);
  }

 private:
  void record_current();

  std::shared_ptr<io_engine> engine_;
  diagnostics last_failure_;
};

/// Takes the lock and makes a `Core` on the executor's engine.
template <class Core, class... Args>
[[gnu::noinline]] void make_core(core_pointer& empty, const asio::any_io_executor& executor,
                                 const Args&... args) {
  const std::shared_ptr<io_engine> engine = io_engine::of(executor);
  const auto held = engine->lock();
  empty.reset(new Core(*engine, args...));
}

/// The `Core` behind a handle, made on first use.
template <class Core, class... Args>
Core& core_of(core_pointer& slot, const bound_executor& io, const Args&... args) {
  if (!slot) [[unlikely]] {
    make_core<Core>(slot, io.executor, args...);
  }
  return static_cast<Core&>(*slot);
}

/// For an operation whose outcome is known at its start. Takes the lock.
void complete_at_once(const bound_executor& io, operation& op, diagnostics outcome);

inline bool is_terminal(asio::cancellation_type type) noexcept {
  return (type & asio::cancellation_type::terminal) != asio::cancellation_type::none;
}

}  // namespace rdmasio::detail
