#include "service/thread_group.hpp"

#include <pthread.h>
#include <sched.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <system_error>
#include <thread>

#include "core/engine_group.hpp"
#include "core/failure.hpp"
#include "core/shortage.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::size_t most_threads = 1024;

std::vector<std::size_t> usable_processors() {
  cpu_set_t allowed;
  check(sched_getaffinity(0, sizeof allowed, &allowed), "list the processors");
  std::vector<std::size_t> numbers;
  for (std::size_t each = 0; each < CPU_SETSIZE; ++each) {
    if (CPU_ISSET(each, &allowed)) {
      numbers.push_back(each);
    }
  }
  return numbers;
}

void pin(std::thread& thread, std::size_t processor) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(processor, &only);
  check(pthread_setaffinity_np(thread.native_handle(), sizeof only, &only),
        fmt::format("pin a thread to processor {}", processor));
}

void run(asio::io_context& context, const thread_group::exception_sink& on_exception) {
  pthread_setname_np(pthread_self(), "rdmasio-server");
  const auto work = asio::make_work_guard(context);
  while (!context.stopped()) {
    try {
      context.run();
    } catch (...) {
      on_exception(std::current_exception());
    }
  }
}

}  // namespace

struct thread_group::member {
  asio::io_context context{1};
  std::thread thread;
};

thread_group::thread_group(const server_threads& wanted) {
  if (wanted.count > most_threads) {
    fail(error::invalid_option, "make a server", {},
         fmt::format("{} threads; the limit is {}", wanted.count, most_threads));
  }
  const std::size_t count = wanted.count != 0 ? wanted.count : usable_processors().size();
  while (members_.size() < count) {
    if (diagnostics shortage = attempt([&] { add_member(wanted.context); }); shortage.code) {
      shortage.step = fmt::format("make the contexts of a server's {} threads", count);
      throw diagnosed_error(std::move(shortage));
    }
  }
  if (wanted.pinned) {
    pinned_to_ = usable_processors();
  }
}

void thread_group::add_member(const context_options& options) {
  members_.push_back(std::make_unique<member>());
  const auto executor = members_.back()->context.get_executor();
  configure(executor, options);
  if (members_.size() > 1) {
    add_to_group(*io_engine::of(members_.front()->context.get_executor()), io_engine::of(executor));
  }
}

thread_group::~thread_group() {
  join();
  // Destroy in reverse order: handlers that never ran may own objects of the first context, which
  // is the one that listens.
  while (!members_.empty()) {
    members_.pop_back();
  }
}

void thread_group::start(const exception_sink& on_exception) {
  for (std::size_t i = 0; i < members_.size(); ++i) {
    member& each = *members_[i];
    try {
      each.thread = std::thread(run, std::ref(each.context), on_exception);
    } catch (const std::system_error&) {
      throw diagnosed_error(explain_thread_failure(
          fmt::format("start thread {} of a server's {}", i + 1, members_.size())));
    }
    if (!pinned_to_.empty()) {
      pin(each.thread, pinned_to_[i % pinned_to_.size()]);
    }
  }
}

void thread_group::join() {
  for (const auto& each : members_) {
    if (each->thread.joinable()) {
      asio::post(each->context, [&context = each->context] { context.stop(); });
      each->thread.join();
    }
  }
}

std::vector<asio::any_io_executor> thread_group::executors() const {
  std::vector<asio::any_io_executor> all;
  all.reserve(members_.size());
  for (const auto& each : members_) {
    all.emplace_back(each->context.get_executor());
  }
  return all;
}

}  // namespace rdmasio::detail
