#include "core/helper_pool.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>

#include "core/library_thread.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail {
namespace {

/// Short, because every system call of a process costs more while it has a second thread.
constexpr std::chrono::milliseconds idle_lifetime{100};

class helper_pool {
 public:
  void submit(std::string name, std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (idle_threads_ <= runnable_.size() && threads_ < most_helper_threads && has_room(name)) {
      add_thread();
    }
    const auto entry = keys_.try_emplace(std::move(name)).first;
    if (entry->second.admitted == most_jobs_per_key) {
      entry->second.held_back.push_back(std::move(job));
      return;
    }
    ++entry->second.admitted;
    runnable_.push_back({entry, std::move(job)});
    wakeup_.notify_one();
  }

  bool is_idle() {
    const std::scoped_lock lock(mutex_);
    return keys_.empty();
  }

 private:
  struct key_state {
    std::size_t admitted = 0;
    std::deque<std::function<void()>> held_back;
  };
  using key_map = std::map<std::string, key_state>;

  struct runnable {
    key_map::iterator entry;
    std::function<void()> job;
  };

  [[nodiscard]] bool has_room(const std::string& name) const {
    const auto entry = keys_.find(name);
    return entry == keys_.end() || entry->second.admitted < most_jobs_per_key;
  }

  void add_thread() {
    try {
      start_library_thread("rdmasio-helper", [this] { work(); });
      ++threads_;
      ++idle_threads_;
    } catch (const std::system_error&) {
      if (threads_ == 0) {
        throw;
      }
    }
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (wakeup_.wait_for(lock, idle_lifetime, [this] { return !runnable_.empty(); })) {
      runnable next = std::move(runnable_.front());
      runnable_.pop_front();
      --idle_threads_;
      lock.unlock();
      std::exchange(next.job, nullptr)();
      lock.lock();
      ++idle_threads_;
      admit_next(next.entry);
    }
    --idle_threads_;
    --threads_;
  }

  void admit_next(key_map::iterator entry) {
    auto& [admitted, held_back] = entry->second;
    if (!held_back.empty()) {
      runnable_.push_back({entry, std::move(held_back.front())});
      held_back.pop_front();
    } else if (--admitted == 0) {
      keys_.erase(entry);
    }
  }

  std::mutex mutex_;
  std::condition_variable wakeup_;
  key_map keys_;
  std::deque<runnable> runnable_;
  std::size_t threads_ = 0;
  std::size_t idle_threads_ = 0;
};

}  // namespace

void run_on_helper(std::string concurrency_key, std::function<void()> job) {
  renewed_by_fork<helper_pool>().submit(std::move(concurrency_key), std::move(job));
}

bool helpers_are_idle() { return renewed_by_fork<helper_pool>().is_idle(); }

}  // namespace rdmasio::detail
