#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <memory>
#include <rdmasio/detail/initiation.hpp>
#include <utility>

namespace rdmasio::detail {

class core;

/// Closes a core under its engine's lock, and destroys it.
struct core_deleter {
  void operator()(core* doomed) const noexcept;
};

using core_pointer = std::unique_ptr<core, core_deleter>;

/// The handle of an I/O object. Its state is on the heap, where pending operations find it after a
/// move, and is made on first use, so that a moved-from object is as good as new.
class io_object {
 public:
  using executor_type = boost::asio::any_io_executor;

  io_object(const io_object&) = delete;
  io_object& operator=(const io_object&) = delete;

  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }

 protected:
  io_object() = default;
  explicit io_object(const executor_type& executor) : io_(bind_to_engine(executor)) {}
  // The source keeps its executor.
  // NOLINTNEXTLINE(performance-move-constructor-init)
  io_object(io_object&& other) noexcept : io_(other.io_), core_(std::move(other.core_)) {}
  io_object& operator=(io_object&& other) noexcept {
    core_ = std::move(other.core_);
    io_ = other.io_;
    return *this;
  }
  ~io_object() = default;

  bound_executor io_;
  mutable core_pointer core_;
};

}  // namespace rdmasio::detail
