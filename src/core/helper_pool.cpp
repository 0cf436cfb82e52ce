#include "core/helper_pool.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "core/failure.hpp"
#include "core/library_thread.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail {
namespace {

/// Short, because every system call of a process costs more while it has a second thread.
constexpr std::chrono::milliseconds idle_lifetime{100};

constexpr const char* thread_name = "rdmasio-helper";

class helper_pool {
 public:
  void submit(std::string name, std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (!reuses_threads_) {
      start_single_use_thread(std::move(job));
      return;
    }
    // If no thread can start, the job may wait for another, but not for one that may be stuck.
    const auto unshared = keys_.find(unshared_key);
    if (threads_ <= (unshared != keys_.end() ? unshared->second.admitted : 0)) {
      add_thread();
    }
    const auto entry = keys_.try_emplace(std::move(name)).first;
    if (entry->first != unshared_key && entry->second.admitted == most_jobs_per_key) {
      entry->second.held_back.push_back(std::move(job));
      return;
    }
    ++entry->second.admitted;
    runnable_.push_back({entry, std::move(job)});
    wakeup_.notify_one();
    add_missing_threads();
  }

  void stop_reusing_threads() noexcept {
    const std::scoped_lock lock(mutex_);
    reuses_threads_ = false;
  }

  bool is_idle() {
    const std::scoped_lock lock(mutex_);
    return keys_.empty() && single_use_threads_ == 0;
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

  void add_thread() {
    start_library_thread(thread_name, [this] { work(); });
    ++threads_;
    ++idle_threads_;
  }

  /// If one cannot start, the jobs wait for those that there are, or for the next try.
  void add_missing_threads() noexcept {
    attempt([this] {
      while (idle_threads_ < runnable_.size()) {
        add_thread();
      }
    });
  }

  void start_single_use_thread(std::function<void()> job) {
    start_library_thread(thread_name, [this, job = std::move(job)]() mutable {
      std::exchange(job, nullptr)();
      const std::scoped_lock lock(mutex_);
      --single_use_threads_;
    });
    ++single_use_threads_;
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
  std::size_t single_use_threads_ = 0;
  bool reuses_threads_ = true;
};

}  // namespace

void run_on_helper(std::string concurrency_key, std::function<void()> job) {
  renewed_by_fork<helper_pool>().submit(std::move(concurrency_key), std::move(job));
}

void stop_reusing_helpers() noexcept { renewed_by_fork<helper_pool>().stop_reusing_threads(); }

bool helpers_are_idle() { return renewed_by_fork<helper_pool>().is_idle(); }

}  // namespace rdmasio::detail
