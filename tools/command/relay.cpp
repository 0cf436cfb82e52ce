#include "relay.hpp"

#include <spdlog/fmt/fmt.h>

#include <boost/asio/steady_timer.hpp>
#include <vector>

namespace rdmasio::command {
namespace {

constexpr std::size_t buffer_size = std::size_t{64} * 1024;

class relay_job {
 public:
  relay_job(const asio::any_io_executor& executor, relay_end& one, relay_end& other,
            std::optional<clock::duration> close_timeout)
      : one_{one},
        other_{other},
        close_timeout_(close_timeout),
        change_(executor, clock::time_point::max()) {}

  task run() {
    task serving = both(serve(one_, other_), serve(other_, one_));
    co_await either(either(await_finish(), limit_stalls()), then_idle(std::move(serving)));

    side& finished = one_.is_finished() ? one_ : other_;
    side& left = one_.is_finished() ? other_ : one_;
    // Only a close tells whether it has taken everything.
    if (!finished.has_failed) co_await noting_failure(finished, finished.end.close());
    if (!failure_) co_return co_await left.end.close();
    task delivery = either(left.end.deliver_rest(), then_idle(discard_input(left)));
    co_await noting_failure(left, either(std::move(delivery), limit_stalls()));
    std::rethrow_exception(failure_);
  }

 private:
  struct side {
    relay_end& end;
    bool is_drained = false;  // All of its input has been passed on.
    bool is_over = false;     // It takes no more, and only what has arrived from it is left.
    bool has_failed = false;

    [[nodiscard]] bool is_finished() const { return is_drained && is_over; }
  };

  static task then_idle(task work) {
    co_await std::move(work);
    co_await wait_for_ever();
  }

  void set(bool& flag) {
    flag = true;
    change_.cancel();
  }

  task noting_failure(side& which, task work) {
    const asio::cancellation_state state = co_await asio::this_coro::cancellation_state;
    try {
      co_await std::move(work);
    } catch (const std::exception&) {
      if (state.cancelled() != asio::cancellation_type::none) throw;
      if (!failure_) failure_ = std::current_exception();
      which.has_failed = true;
      set(which.is_over);
    }
  }

  task serve(side& from, side& to) { return both(pass_on(from, to), watch(from)); }

  task pass_on(side& from, side& to) {
    co_await noting_failure(from, copy(from, to));
    set(from.is_drained);
  }

  /// It reads on when `to` has failed, since `from` may read nothing until it has written all.
  task copy(side& from, side& to) {
    std::vector<std::byte> bytes(buffer_size);
    while (const std::size_t size = co_await from.end.read_some(asio::buffer(bytes))) {
      if (!to.has_failed) co_await noting_failure(to, to.end.write(asio::buffer(bytes, size)));
    }
    if (!to.has_failed) co_await noting_failure(to, to.end.end_output());
  }

  task discard_input(side& from) {
    side nobody{.end = from.end, .has_failed = true};
    if (!from.is_drained) co_await noting_failure(from, copy(from, nobody));
  }

  task watch(side& which) {
    if (close_timeout_) {
      co_await noting_failure(which, either(which.end.watch(), which.end.watch_for_close()));
    } else {
      co_await noting_failure(which, which.end.watch());
    }
    set(which.is_over);
  }

  task await_finish() {
    while (!one_.is_finished() && !other_.is_finished()) co_await change_.async_wait(with_code);
  }

  task limit_stalls() {
    if (!close_timeout_) co_return co_await wait_for_ever();
    const clock::duration limit = *close_timeout_;
    while (!one_.is_over && !other_.is_over) co_await change_.async_wait(with_code);
    const side& left = one_.is_over ? other_ : one_;
    constexpr int checks = 4;
    for (int idle = 0; idle < checks;) {
      const std::uint64_t before = one_.end.progress() + other_.end.progress();
      co_await pause_for(limit / checks);
      idle = one_.end.progress() + other_.end.progress() == before ? idle + 1 : 0;
    }
    throw diagnosed_error({error::undelivered, "deliver the rest to " + left.end.name(), "",
                           fmt::format("it took nothing within --close-timeout, {} s",
                                       std::chrono::duration<double>(limit).count())});
  }

  side one_;
  side other_;
  std::optional<clock::duration> close_timeout_;
  asio::steady_timer change_;   // Cancelled when a side changes.
  std::exception_ptr failure_;  // The first.
};

}  // namespace

task relay(relay_end& one, relay_end& other, std::optional<clock::duration> close_timeout) {
  relay_job job(co_await asio::this_coro::executor, one, other, close_timeout);
  co_await job.run();
}

}  // namespace rdmasio::command
