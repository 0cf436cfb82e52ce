#include <algorithm>
#include <chrono>
#include <limits>
#include <map>
#include <rdmasio/buffer_pool.hpp>

#include "memory/buffer_supply.hpp"
#include "verbs/domain_state.hpp"
#include "verbs/internals.hpp"

namespace rdmasio {
namespace detail {
namespace {

// The pauses between searches for unused domains. They double from the time that a domain is added.
constexpr std::chrono::milliseconds first_pause{100};
constexpr std::chrono::milliseconds longest_pause{6400};

class buffer_pool_core final : public core {
 public:
  buffer_pool_core(io_engine& engine, const buffer_pool_options& options)
      : core(engine), options_(options) {}

  buffer_supply& supply_for(const protection_domain& domain) {
    constexpr std::string_view step = "acquire a buffer";
    if (!domain || engine().is_shut_down()) {
      fail(error::wrong_state, step, {}, domain ? "the context is gone" : "the domain is empty");
    }
    const domain_state* const key = internals::state_of(domain).get();
    if (domain.native_handle() == nullptr) {
      drop_removed();
      fail(error::device_removed, step, key->device()->name());
    }
    if (const auto found = supplies_.find(key); found != supplies_.end()) {
      return found->second;
    }
    drop_removed();  // A re-added device has new domains, so the old ones are useless.
    drop_unused();
    watch_for_unused(first_pause);
    return supplies_.try_emplace(key, *this, domain, options_).first->second;
  }

  void cancel(operation& op, asio::cancellation_type /*type*/) override {
    for (auto& [domain, supply] : supplies_) {
      if (supply.cancel(op)) {
        return;
      }
    }
  }

  void cancel_all() {
    for (auto& [domain, supply] : supplies_) {
      supply.fail_waiting(asio::error::operation_aborted);
    }
  }

  void close() override {
    cancel_all();
    supplies_.clear();
    search_timer_.cancel();
  }

 private:
  void drop_removed() {
    for (auto each = supplies_.begin(); each != supplies_.end();) {
      if (each->first->native_or_null() != nullptr) {
        ++each;
        continue;
      }
      each->second.fail_waiting(error::device_removed);
      each = supplies_.erase(each);
    }
  }

  void drop_unused() {
    std::erase_if(supplies_, [](const auto& each) { return each.second.is_unused(); });
  }

  void watch_for_unused(std::chrono::milliseconds pause) {
    // Without a timer, the next new domain still makes the pool look.
    attempt([&] {
      search_timer_.set(engine(), pause, [this, pause] {
        drop_unused();
        if (!supplies_.empty()) {
          watch_for_unused(std::min(2 * pause, longest_pause));
        }
      });
    });
  }

  buffer_pool_options options_;
  deadline search_timer_;
  std::map<const domain_state*, buffer_supply> supplies_;
};

}  // namespace
}  // namespace detail

buffer_pool::buffer_pool(const executor_argument& executor, buffer_pool_options options)
    : io_object(executor.get()), options_(options) {
  constexpr std::size_t largest = std::numeric_limits<std::ptrdiff_t>::max();
  if (options.buffer_size == 0 || options.buffer_size > largest || options.max_buffers == 0) {
    detail::fail(error::invalid_option, "create a buffer pool", {},
                 fmt::format("buffer_size is {} and max_buffers is {}; each must be at least 1, "
                             "and a buffer must fit the address space",
                             options.buffer_size, options.max_buffers));
  }
}

void buffer_pool::start_acquire(detail::operation_for<memory_slice>& op,
                                const protection_domain& domain) {
  auto& self = detail::core_of<detail::buffer_pool_core>(core_, io_, options_);
  self.start(op, [&] { self.supply_for(domain).acquire(op); });
}

memory_slice buffer_pool::try_acquire(const protection_domain& domain) {
  auto& self = detail::core_of<detail::buffer_pool_core>(core_, io_, options_);
  return self.locked([&] { return self.supply_for(domain).try_acquire(); });
}

memory_slice buffer_pool::try_acquire(const protection_domain& domain, error_code& ec) {
  return detail::with_error_code(ec, [&] { return try_acquire(domain); });
}

void buffer_pool::cancel() {
  auto& self = detail::core_of<detail::buffer_pool_core>(core_, io_, options_);
  self.locked([&] { self.cancel_all(); });
}

diagnostics buffer_pool::diagnostics() const {
  return core_ ? core_->locked([this] { return core_->last_failure(); }) : rdmasio::diagnostics();
}

}  // namespace rdmasio
