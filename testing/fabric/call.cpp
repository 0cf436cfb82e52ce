#include "fabric/call.hpp"

#include <fcntl.h>
#include <poll.h>

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace rdmasio::fabric {
namespace {

struct call_record {
  std::size_t count = 0;
  std::size_t on_loop = 0;
  std::map<std::size_t, int> faults;  ///< by the count at which they are due
  std::vector<std::function<void()>> hooks;
};

struct call_records {
  std::array<call_record, fallible_calls.size() + releasing_calls.size()> by_name;
  std::size_t calls_until_fault = 0;
  int error = 0;
  const char* failed = nullptr;
  /// A thread is marked while its own number equals this one, so a reset unmarks all.
  std::size_t marking = 1;
};

call_records& records() {
  static auto* const state = new call_records;
  return *state;
}

thread_local std::size_t this_threads_marking = 0;

int due_fault(call_record& record) {
  call_records& all = records();
  const bool nth_is_due = all.calls_until_fault == 1;
  if (all.calls_until_fault != 0) --all.calls_until_fault;
  if (const auto due = record.faults.extract(record.count)) return due.mapped();
  return nth_is_due ? all.error : 0;
}

}  // namespace

call::call(call_name name) : name_(name.text), lock_(world().mutex) {
  call_record& record = records().by_name[name.index];
  if (!record.hooks.empty()) {
    auto hooks = std::exchange(record.hooks, {});
    lock_.unlock();
    for (const auto& hook : hooks) hook();
    hooks.clear();  // what they captured may call in as it dies
    lock_.lock();
  }
  ++record.count;
  if (this_threads_marking == records().marking) ++record.on_loop;
  if (name.index < fallible_calls.size()) fault_ = due_fault(record);
  if (fault_ != 0) records().failed = name_;
}

void call::violate(const std::string& what) const { violation(name_ + (": " + what)); }

bool call::may_block(const char* reason) const {
  const bool marked = this_threads_marking == records().marking;
  if (marked) violate(std::string("can block the loop's thread on ") + reason);
  return marked;
}

device* call::find(const ibv_context* context) const {
  for (device& dev : world().devices) {
    if (&dev == context && !dev.closed) return &dev;
  }
  violate("use of a closed or unknown device context");
  return nullptr;
}

int call::await_readable(int fd) {
  const int flags = fcntl(fd, F_GETFL);
  if (flags < 0) return errno;
  if (flags & O_NONBLOCK) return EAGAIN;
  may_block("a descriptor without O_NONBLOCK");
  lock_.unlock();
  pollfd wanted{.fd = fd, .events = POLLIN, .revents = 0};
  const int error = poll(&wanted, 1, -1) < 0 ? errno : 0;
  lock_.lock();
  return error;
}

void reset_calls() {
  const std::size_t marking = records().marking + 1;
  records() = {};
  records().marking = marking;
}

void fail_call(std::string_view name, std::size_t nth, int error) {
  const std::size_t index = call_index(name);
  if (index >= fallible_calls.size() || nth == 0 || (error <= 0 && error != errno_untouched)) {
    throw std::invalid_argument("fail_call needs a fallible call, nth >= 1 and an errno");
  }
  const std::scoped_lock lock(world().mutex);
  call_record& record = records().by_name[index];
  record.faults[record.count + nth] = error;
  records().failed = nullptr;
}

void fail_nth_call(std::size_t nth, int error) {
  const std::scoped_lock lock(world().mutex);
  records().calls_until_fault = nth;
  records().error = error;
  if (nth != 0) records().failed = nullptr;
}

std::optional<std::string> failed_call() {
  const std::scoped_lock lock(world().mutex);
  if (!records().failed) return std::nullopt;
  return records().failed;
}

std::size_t call_count(std::string_view name) {
  const std::scoped_lock lock(world().mutex);
  return records().by_name[call_index(name)].count;
}

std::size_t loop_call_count(std::string_view name) {
  const std::scoped_lock lock(world().mutex);
  return records().by_name[call_index(name)].on_loop;
}

void before_next_call(std::string_view name, std::function<void()> hook) {
  const std::scoped_lock lock(world().mutex);
  records().by_name[call_index(name)].hooks.push_back(std::move(hook));
}

void mark_loop_thread() {
  const std::scoped_lock lock(world().mutex);
  this_threads_marking = records().marking;
}

void unmark_loop_thread() { this_threads_marking = 0; }

}  // namespace rdmasio::fabric
