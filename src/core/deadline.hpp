#pragma once

#include <boost/intrusive/set_hook.hpp>
#include <chrono>
#include <functional>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// A timer that fires under the engine's lock and, unlike Asio's, does not keep `run()` alive.
class deadline : public boost::intrusive::set_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  using clock = std::chrono::steady_clock;

  /// Replaces any earlier setting.
  void set(io_engine& engine, std::chrono::milliseconds delay, std::function<void()> on_expiry);
  void cancel() noexcept { unlink(); }
  [[nodiscard]] bool is_set() const noexcept { return is_linked(); }

  friend bool operator<(const deadline& a, const deadline& b) noexcept { return a.when_ < b.when_; }

 private:
  friend class deadline_queue;

  clock::time_point when_;
  std::function<void()> on_expiry_;
};

}  // namespace rdmasio::detail
