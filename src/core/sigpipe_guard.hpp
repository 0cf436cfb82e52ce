#pragma once

namespace rdmasio::detail {

/// Keeps a SIGPIPE that the kernel raises on this thread meanwhile from reaching the program, as
/// `MSG_NOSIGNAL` does for a socket. It leaves the program's own handling of that signal, and
/// `errno`, as they are. It takes three system calls.
class sigpipe_guard {
 public:
  explicit sigpipe_guard(bool is_needed = true) noexcept : is_needed_(is_needed) {
    if (is_needed_) {
      block();
    }
  }
  sigpipe_guard(const sigpipe_guard&) = delete;
  sigpipe_guard& operator=(const sigpipe_guard&) = delete;
  ~sigpipe_guard() {
    if (is_needed_) {
      discard_and_restore();
    }
  }

 private:
  void block() noexcept;
  void discard_and_restore() const noexcept;

  bool is_needed_;
  bool was_blocked_ = false;
  bool was_pending_ = false;
};

}  // namespace rdmasio::detail
