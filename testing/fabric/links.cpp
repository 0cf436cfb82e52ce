// Cut and slow links. They are all in the fabric that depends on the real clock.
#include <csignal>
#include <thread>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

using clock = std::chrono::steady_clock;

[[noreturn]] void run_clock() {
  world_state& w = world();
  std::unique_lock lock(w.mutex);
  for (;;) {
    if (w.alarm == time_point::max()) {
      w.alarm_changed.wait(lock);
    } else if (const time_point due = w.alarm; clock::now() < due) {
      w.alarm_changed.wait_until(lock, due);
    } else {
      w.alarm = time_point::max();
      progress_all();
    }
  }
}

/// Its thread takes none of the program's signals.
void start_clock() {
  if (world().has_clock) return;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::shared_ptr<void> unmask(
      nullptr, [&before](void* /*none*/) { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  std::thread(run_clock).detach();
  world().has_clock = true;
}

/// Returns whether `due` is yet to come. Every QP then tries again at that time.
bool wait_until(time_point due) {
  if (clock::now() >= due) return false;
  start_clock();
  if (due < world().alarm) {
    world().alarm = due;
    world().alarm_changed.notify_one();
  }
  return true;
}

device_faults* slow_end_of(const queue_pair& qp) {
  if (!world().has_slow_links) return nullptr;
  if (qp.dev->faults.is_slow) return &qp.dev->faults;
  const queue_pair* peer =
      qp.qp_type == IBV_QPT_RC ? find_queue_pair(qp.attr.dest_qp_num) : nullptr;
  return peer && peer->dev->faults.is_slow ? &peer->dev->faults : nullptr;
}

}  // namespace

bool is_cut(const queue_pair& qp) { return is_cut(qp.here) || is_cut(qp.there); }

void cut_link(std::string_view name) {
  const std::scoped_lock lock(world().mutex);
  device& dev = device_named(name);
  dev.faults.is_cut = world().has_cut_links = true;
}

void slow_link(std::string_view name, std::chrono::microseconds delay,
               std::uint64_t bytes_per_second) {
  const std::scoped_lock lock(world().mutex);
  device_faults& link = device_named(name).faults;
  link.is_slow = world().has_slow_links = true;
  link.delay = delay;
  link.bytes_per_second = bytes_per_second;
}

void schedule_arrival(queue_pair& qp, const ibv_send_wr& wr) {
  time_point& arrival = qp.arrival_times[qp.sends.next_slot()] = {};
  device_faults* link = slow_end_of(qp);
  if (!link || wr.opcode == IBV_WR_BIND_MW || wr.opcode == IBV_WR_LOCAL_INV) return;
  const auto rate = static_cast<double>(link->bytes_per_second);
  const std::chrono::duration<double> on_wire(rate == 0 ? 0
                                                        : static_cast<double>(size_of(wr)) / rate);
  link->busy_until =
      std::max(link->busy_until, clock::now()) + std::chrono::ceil<clock::duration>(on_wire);
  arrival = link->busy_until + (wr.opcode >= IBV_WR_RDMA_READ ? 2 : 1) * link->delay;
}

bool is_under_way(const queue_pair& qp) {
  return slow_end_of(qp) != nullptr && wait_until(qp.arrival_times[qp.sends.oldest_slot()]);
}

/// TCP gives up on iWARP only after a quarter of an hour, which no test waits for.
outcome meet_silence(queue_pair& qp) {
  if (qp.dev->is(transport::iwarp) || qp.attr.timeout == 0 || !is_cut(qp)) {
    return {.waits = true};
  }
  const std::chrono::nanoseconds one_try(std::int64_t{4096} << qp.attr.timeout);
  const time_point end = qp.retries_end.value_or(clock::now() + (qp.attr.retry_cnt + 1) * one_try);
  qp.retries_end = end;
  return wait_until(end) ? outcome{.waits = true} : outcome{.status = IBV_WC_RETRY_EXC_ERR};
}

}  // namespace rdmasio::fabric
