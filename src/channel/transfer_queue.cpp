#include "channel/transfer_queue.hpp"

#include <algorithm>
#include <utility>

#include "channel/revoked_keys.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

using kind = transfer_job::kind;

constexpr std::size_t first_window = std::size_t{256} * 1024;

/// Each part of the window is posted, and so completes, by itself. The device has the others to
/// work on meanwhile.
constexpr std::size_t parts_of_window = 4;

constexpr std::size_t bytes_between_pings = std::size_t{1} << 20U;

/// A pooled job keeps room for this many parts.
constexpr std::size_t most_parts_kept = 4096;

}  // namespace

// Half of `max_buffer_size` is what a receive window of that size is sure to keep in flight.
transfer_queue::transfer_queue(channel_link& link, outbox& notices)
    : link_(link),
      notices_(notices),
      pool_(link.engine().service<node_pool<transfer_job>>()),
      posted_(link.queues.limits().max_queue_depth),
      window_(first_window, link.max_buffer_size / 2) {}

transfer_queue::queue& transfer_queue::queue_for(kind what) noexcept {
  return waiting_.at(static_cast<std::size_t>(what));
}

template <class Fill>
transfer_job& transfer_queue::start(kind what, bool is_read, sized_operation* op, Fill fill) {
  transfer_job& job = pool_.take();
  try {
    fill(job);
  } catch (...) {
    release(job);
    throw;
  }
  job.op = op;
  job.what = what;
  job.is_read = is_read;
  job.is_queued = true;
  job.number = started_++;
  job.ordered_before = link_.ordered_started;
  link_.ordered_started += what == kind::ordered ? 1U : 0U;
  queue_for(what).push(job);
  return job;
}

void transfer_queue::add(sized_operation& op, const transfer& what,
                         std::span<const memory_slice> slices, std::size_t size) {
  start(kind::ordered, what.what == transfer::verb::read, &op, [&](transfer_job& job) {
    for (const memory_slice& slice : slices) {
      if (const std::size_t length = std::min(slice.size(), size - job.size); length != 0) {
        job.parts.push_back(
            {slice.slice(0, length), {what.target.address + job.size, length, what.target.key}});
        job.size += length;
      }
    }
  });
}

void transfer_queue::add(sized_operation& op, const transfer& what, asio::const_buffer unregistered,
                         std::size_t size) {
  start(kind::ordered, false, &op, [&](transfer_job& job) {
    const auto* const bytes = static_cast<const std::byte*>(unregistered.data());
    job.copied.assign(bytes, bytes + size);
    job.parts.push_back({{}, {what.target.address, size, what.target.key}});
    job.size = size;
  });
}

void transfer_queue::add_batch(sized_operation& op, transfer::verb what,
                               std::span<const piece> pieces,
                               std::optional<asio::const_buffer> notice) {
  start(kind::batch, what == transfer::verb::read, &op, [&](transfer_job& job) {
    job.parts.reserve(pieces.size());
    for (const piece& each : pieces) {
      job.parts.push_back({each.local, {each.remote.address, each.local.size(), each.remote.key}});
    }
    job.notice = notice;
  });
}

transfer_job& transfer_queue::start_read(const memory_slice& destination,
                                         const offer_ranges& ranges) {
  return start(kind::offer, true, nullptr, [&](transfer_job& job) {
    for (const remote_buffer& range : ranges) {
      job.parts.push_back({destination.slice(job.size, range.size), range});
      job.size += range.size;
    }
  });
}

void transfer_queue::serve() {
  posted_.reach(link_.queues.reached_mark());
  if (link_.protocol.control().peer_has_closed()) [[unlikely]] {
    for (queue& each : waiting_) {
      while (!each.empty()) {
        stop(each.front(), asio::error::broken_pipe);
      }
    }
  }
  while (!finishing_.empty() && link_.has_reached(finishing_.front().last_mark)) {
    transfer_job& done = finishing_.front();
    if (done.notice && !done.outcome) {
      send_notice(done);
    } else {
      finishing_.pop();
      finish(done, done.outcome);
    }
  }
  post_segments();
}

/// Messages keep a quarter of the send queue. They may have more of it, and segments then wait for
/// a slot, so that a backlog of messages cannot shut them out. Ordered work never waits so: copied
/// writes are not in `posted_`, and a run of them would leave earlier messages no slot.
bool transfer_queue::has_room() const noexcept {
  const std::uint64_t depth = link_.queues.limits().max_queue_depth;
  const bool has_ordered = link_.ordered_posted != link_.ordered_started;
  return link_.can_send && posted_.unfinished() < window_.size() &&
         4 * posted_.unfinished_requests() < 3 * depth &&
         link_.queues.unfinished_sends() < (has_ordered ? depth * 3 / 4 : depth * 2);
}

/// A device lets a write overtake a read, and a fence would hold up the messages behind it too.
bool transfer_queue::can_go(const queue& jobs) const noexcept {
  return !jobs.empty() && (link_.has_reached(last_batch_read_) || jobs.front().is_read ||
                           jobs.front().what != kind::batch);
}

void transfer_queue::post_segments() {
  if (is_idle()) {
    return;
  }
  std::uint64_t at_last_post = posted_.unfinished();
  const auto is_ready = [this](const queue& jobs) { return can_go(jobs); };
  while (std::ranges::any_of(waiting_, is_ready) && has_room()) {
    turn_ = (turn_ + 1) % waiting_.size();
    if (can_go(waiting_.at(turn_))) {
      post_segment(waiting_.at(turn_).front());
      ping_if_due();
    }
    if (posted_.unfinished() - at_last_post >= window_.size() / parts_of_window) {
      link_.work.post();
      at_last_post = posted_.unfinished();
    }
  }
  if (posted_.unfinished() >= window_.size()) {
    window_.adjust(posted_.finished());
  }
}

/// The peer does not see writes. Where they complete on entering TCP's buffers, the window cannot
/// bound how long a ping or a pong waits behind them. Pings between them keep both sides hearing.
void transfer_queue::ping_if_due() {
  if (written_since_ping_ >= bytes_between_pings &&
      !link_.queues.traits().completion_proves_delivery && notices_.flush() && link_.may_send()) {
    link_.send(link_.protocol.ping());
    written_since_ping_ = 0;
  }
}

void transfer_queue::post_segment(transfer_job& job) {
  if (job.is_read && !link_.queues.limits().reads) [[unlikely]] {
    // It was started before the handshake had settled the read depth.
    const diagnostics refusal = attempt([this] {
      std::ignore = link_.queues.check({transfer::verb::read}, std::span<const memory_slice>());
    });
    job.op->owner->record(refusal);
    stop(job, refusal.code);
    return;
  }
  if (job.next_part != job.parts.size()) {
    transfer_job::part& part = job.parts[job.next_part];
    const auto size =
        std::min<std::size_t>({part.remote.size - job.offset, window_.size() / parts_of_window,
                               link_.queues.limits().max_message_size});
    const work_chain::destination to{
        .target = remote_buffer{part.remote.address + job.offset, size, part.remote.key},
        .may_pass_reads = job.what != kind::ordered,
        .is_read = job.is_read};
    if (!job.copied.empty()) {
      std::copy_n(job.copied.data(), size, link_.work.copied(to, size));
    } else if (job.what == kind::ordered && !job.is_read && link_.work.goes_inline(job.size) &&
               size != 0 && is_host_memory(part.local) && !link_.engine().is_in_background()) {
      std::copy_n(part.local.data(), size, link_.work.copied(to, size));
    } else if (size != 0) {
      link_.work.zero_copy(to, part.local, {part.local.data() + job.offset, size},
                           link_.last_mark + 1);
      job.last_mark = ++link_.last_mark;
      last_batch_read_ = job.what == kind::batch && job.is_read ? job.last_mark : last_batch_read_;
      posted_.add(job.last_mark, size);
      link_.protocol.count_read(job.what == kind::offer ? size : 0);
    }
    job.is_read ? link_.queues.count_received(size) : link_.queues.count_sent(size);
    written_since_ping_ += job.is_read ? 0 : size;
    job.offset += size;
    if (job.offset == part.remote.size) {
      part.mark = job.last_mark;
      job.offset = 0;
      ++job.next_part;
    }
  }
  if (job.next_part == job.parts.size()) {
    finish_posting(job);
  }
}

void transfer_queue::leave_queue(transfer_job& job) noexcept {
  queue_for(job.what).erase(job);
  job.is_queued = false;
  const queue& ordered = queue_for(kind::ordered);
  link_.ordered_posted = ordered.empty() ? link_.ordered_started : ordered.front().ordered_before;
}

/// The QP is ordered, so the notice of a write can follow its last segment at once.
void transfer_queue::finish_posting(transfer_job& job) {
  leave_queue(job);
  if (job.op == nullptr) {
    return;
  }
  const bool is_finished = link_.has_reached(job.last_mark);
  if (!job.notice && is_finished) {
    finish(job, {});
    return;
  }
  finishing_.push(job);
  if (job.notice && (!job.is_read || is_finished)) {
    send_notice(job);
  }
}

void transfer_queue::send_notice(transfer_job& job) {
  const asio::const_buffer bytes = job.notice.value_or(asio::const_buffer());
  outgoing_message& notice = notices_.add(*job.op, std::span(&bytes, 1), bytes.size());
  notice.after_transfers = job.ordered_before;
  notice.zero_copy_end = job.last_mark;
  notice.batch_size = job.parts.size();
  notice.pieces_done = pieces_done(job);
  finishing_.erase(job);
  release(job);
}

void transfer_queue::stop(transfer_job& job, const error_code& cause) noexcept {
  if (!job.is_queued) {
    return;
  }
  leave_queue(job);
  job.outcome = cause;
  if (job.op != nullptr && link_.has_reached(job.last_mark)) {
    finish(job, cause);
  } else if (job.op != nullptr) {
    finishing_.push(job);
  }
}

void transfer_queue::stop_users_of(const remote_buffer& revoked) {
  const auto is_revoked = [&revoked](const transfer_job::part& part) {
    return revoked_keys::clash(part.remote, revoked);
  };
  for (const kind what : {kind::ordered, kind::batch}) {
    queue_for(what).for_each([&](transfer_job& job) {
      if (std::ranges::any_of(std::span(job.parts).subspan(job.next_part), is_revoked)) {
        job.op->owner->record({error::remote_access_denied, job.is_read ? "read" : "write",
                               std::string(link_.queues.device_name()),
                               "the peer has revoked the grant"});
        stop(job, error::remote_access_denied);
      }
    });
  }
}

void transfer_queue::withdraw(transfer_job& job) {
  cancelled_ += std::exchange(job.is_cancelled, true) ? 0U : 1U;
  if (job.is_queued) {
    stop(job, asio::error::operation_aborted);
    return;
  }
  if (job.notice && !job.outcome) {
    job.outcome = asio::error::operation_aborted;
  }
  if (link_.has_reached(job.last_mark)) {
    finishing_.erase(job);
    finish(job, job.outcome);
  }
}

bool transfer_queue::cancel(operation& op, asio::cancellation_type type) {
  transfer_job* const job =
      find_among({&queue_for(kind::ordered), &queue_for(kind::batch), &finishing_}, op).second;
  if (job == nullptr) {
    return false;
  }
  const bool has_begun = job->next_part != 0 || job->offset != 0;
  if (!has_begun || type != asio::cancellation_type::total) {
    withdraw(*job);
  }
  return true;
}

void transfer_queue::cancel_all() {
  for (queue* const each : {&finishing_, &queue_for(kind::ordered), &queue_for(kind::batch)}) {
    each->for_each([this](transfer_job& job) { withdraw(job); });
  }
}

void transfer_queue::fail_all(const error_code& cause) {
  for (queue& each : waiting_) {
    while (!each.empty()) {
      stop(each.front(), cause);
    }
  }
  while (!finishing_.empty()) {
    transfer_job& job = finishing_.pop();
    const error_code failure = job.is_cancelled ? asio::error::operation_aborted : cause;
    const bool has_succeeded = link_.has_reached(job.last_mark) && !job.notice;
    finish(job, job.outcome || has_succeeded ? job.outcome : failure);
  }
}

bool transfer_queue::has_posted(std::uint64_t count) const noexcept {
  return std::ranges::all_of(std::span(waiting_).first<2>(), [count](const queue& each) {
    return each.empty() || each.front().number >= count;
  });
}

bool transfer_queue::is_idle() const noexcept {
  return std::ranges::all_of(waiting_, &queue::empty);
}

std::size_t transfer_queue::pieces_done(const transfer_job& job) const noexcept {
  const auto posted = std::span(job.parts).first(job.next_part);
  return static_cast<std::size_t>(
      std::ranges::partition_point(
          posted, [this](const transfer_job::part& part) { return link_.has_reached(part.mark); }) -
      posted.begin());
}

void transfer_queue::finish(transfer_job& job, const error_code& outcome) {
  const std::size_t bytes = outcome ? 0 : job.size;
  job.op->results = {job.what == kind::batch ? pieces_done(job) : bytes};
  link_.engine().complete(*job.op, outcome);
  release(job);
}

void transfer_queue::release(transfer_job& job) noexcept {
  cancelled_ -= std::exchange(job.is_cancelled, false) ? 1U : 0U;
  job.parts.clear();
  if (job.parts.capacity() > most_parts_kept) {
    job.parts = std::vector<transfer_job::part>();
  }
  job.copied.clear();
  job.notice.reset();
  job.size = job.next_part = job.offset = job.last_mark = 0;
  job.outcome.clear();
  pool_.give_back(job);
}

}  // namespace rdmasio::detail
