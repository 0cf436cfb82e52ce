#include "verbs/receive_queue.hpp"

#include <endian.h>

#include <algorithm>
#include <boost/assert.hpp>
#include <utility>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view posting = "post a receive";

/// MANA's provider counts the requests of a post in 8 bits.
constexpr std::size_t longest_chain = 255;

}  // namespace

void receive_queue::entry::make_plain() noexcept {
  rest.clear();
  request.sg_list = &first_element;
  request.num_sge = 1;
}

receive_queue::receive_queue(queue_link& link)
    : link_(link), pool_(link.engine.service<node_pool<entry>>()) {}

receive_queue::~receive_queue() {
  release_buffers();
  discard_messages();
}

void receive_queue::check_usable(const memory_slice& first,
                                 std::span<const memory_slice> rest) const {
  link_.measure({&first, 1}, 1, posting);
  if (!rest.empty()) {
    if (rest.size() >= link_.limits.max_slices) {
      link_.refuse_excess(rest.size() + 1, link_.limits.max_slices, 0, posting);
    }
    link_.measure(rest, link_.limits.max_slices, posting);
  }
  if (link_.traits->poll_copies_messages &&
      !(is_host_memory(first) && std::ranges::all_of(rest, is_host_memory))) {
    fail(error::not_supported, posting, link_.device_name(),
         "this provider may copy a small message into device memory with the CPU, which would "
         "crash; on mlx5, set MLX5_SCATTER_TO_CQE=0 in the environment to stop that");
  }
}

void receive_queue::post_receive(std::span<const memory_slice> scattered) {
  const memory_slice first = scattered.empty() ? memory_slice() : scattered.front();
  const auto rest = scattered.subspan(scattered.empty() ? 0 : 1);
  link_.require_writable(scattered, posting);
  if (link_.qp != nullptr) {
    check_usable(first, rest);
  }
  entry& queued = pool_.take();
  try {
    queued.rest.assign(rest.begin(), rest.end());
    queued.message.slice_ = first;
    describe(queued);
  } catch (...) {
    recycle(queued);
    throw;
  }
  queue(queued);
}

void receive_queue::describe(entry& queued) const {
  // Empty slices are skipped, because some hardware reads an SGE length of zero as 2 GiB.
  queued.elements.clear();
  const auto add = [&queued](const memory_slice& slice) {
    if (slice.size() != 0) {
      queued.elements.push_back(element_for(slice, slice.size()));
    }
  };
  add(queued.message.slice_);
  std::ranges::for_each(queued.rest, add);
  queued.request.num_sge = static_cast<int>(queued.elements.size());
  if (queued.elements.empty()) {
    queued.elements.push_back({});  // Some providers read the first SGE even if `num_sge` is zero.
    queued.request.num_sge = link_.traits->empty_receive_needs_sge ? 1 : 0;
  }
  queued.request.sg_list = queued.elements.data();
}

inline void receive_queue::post(ibv_recv_wr* chain) {
  ibv_recv_wr* refused = nullptr;
  if (const int status = ibv_post_recv(link_.qp, chain, &refused); status != 0) [[unlikely]] {
    was_refused_ = true;
    link_.report_refused_post(status, posting);
  }
}

void receive_queue::post_alone(entry& queued) {
  ++posted_count_;
  posted_.push(queued);
  queued.request.wr_id = link_.tag | receive_bit;
  queued.request.next = nullptr;
  post(&queued.request);
}

void receive_queue::repost_aside() {
  for (; !aside_.empty(); ++queued_count_) {
    queued_.push(aside_.pop());
  }
  post_chain();
}

void receive_queue::post_chain() {
  BOOST_ASSERT(queued_.empty() == (queued_count_ == 0));
  if (queued_.empty() || !can_post()) {
    return;
  }
  const std::size_t due = std::min<std::size_t>(queued_count_, depth_ - posted_count_);
  const std::size_t count = std::min(due, longest_chain);
  queued_count_ -= count;
  posted_count_ += static_cast<std::uint32_t>(count);
  const std::uint64_t id = link_.tag | receive_bit;
  ibv_recv_wr* chain = nullptr;
  ibv_recv_wr** end = &chain;
  for (std::size_t i = 0; i < count; ++i) {
    entry& queued = queued_.pop();
    posted_.push(queued);
    queued.request.wr_id = id;
    *std::exchange(end, &queued.request.next) = &queued.request;
  }
  *end = nullptr;
  post(chain);
  if (count != due) [[unlikely]] {
    post_chain();
  }
}

inline void receive_queue::describe_message(received& message, const ibv_wc& completion) noexcept {
  message.size_ = completion.byte_len;
  message.has_immediate_ = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
  message.is_write_ = false;
  if (message.has_immediate_) {
    message.immediate_ = be32toh(completion.imm_data);
    message.is_write_ = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
  }
}

/// A protocol takes its messages at once. An application's may outlast the connection.
void receive_queue::share(std::shared_ptr<shared_receives> queue) noexcept {
  shared_ = std::move(queue);
  if (shared_ || filled_.empty()) {
    holder::unlink();
  }
  if (shared_ && link_.watcher == nullptr) {
    shared_->hoards().add(*this);
  }
}

bool receive_queue::take_demand() noexcept {
  const bool has_asked = std::exchange(was_asked_in_vain_, false) || !waiting_.empty();
  return has_asked && shared_ && !has_messages();
}

bool receive_queue::take_stall() noexcept {
  const auto unreceived =
      static_cast<std::size_t>(std::ranges::distance(filled_)) + (parked_ ? parked_->size() : 0);
  const auto taken = static_cast<std::uint32_t>(link_.traffic.receives - unreceived);
  return std::exchange(taken_at_last_check_, taken) == taken;
}

void receive_queue::park(std::size_t count, bool may_end) noexcept {
  if (filled_.empty() || !(delivering_ || parked_)) {
    return;
  }
  const auto is_full = [this] { return parked_ && parked_->is_full() && link_.qp != nullptr; };
  // Without memory, the messages stay where they are.
  attempt([&] {
    for (; count != 0 && !filled_.empty() && !is_full(); --count) {
      const received& oldest = filled_.front().message;
      if (parked_) {
        parked_->add(oldest);
      } else {
        parked_ = std::make_unique<parked_messages>(link_.engine, link_.domain, oldest);
      }
      delivering_ = false;
      recycle(filled_.pop());
    }
    if (is_full() && may_end) {
      link_.observer.on_fault(
          {asio::error::no_buffer_space, "receive", std::string(link_.device_name()),
           fmt::format("{} messages were not received, and kept others from the shared queue",
                       parked_->size())});
    }
  });
}

received receive_queue::unpark() {
  auto [message, buffer] = parked_->take();
  message.slice_ = std::move(buffer);
  if (parked_->size() == 0) {
    parked_.reset();
    delivering_ = true;
  }
  return std::move(message);
}

[[gnu::noinline]] std::optional<received> receive_queue::try_to_unpark() noexcept {
  std::optional<received> message;
  attempt([&] { message = unpark(); });
  return message;
}

[[gnu::noinline]] void receive_queue::deliver_parked(receive_operation& op) {
  op.results = {unpark()};
  link_.engine.complete(op);
}

void receive_queue::on_shared_message(const ibv_wc& completion, memory_slice buffer) {
  entry& arrived = plain_entry(std::move(buffer));
  describe_message(arrived.message, completion);
  filled_.push(arrived);
  ++link_.traffic.receives;
  link_.bytes_arrived += completion.byte_len;
  deliver_to_waiting();
  link_.notify_watcher();
}

std::size_t receive_queue::on_completions(std::span<const ibv_wc> completions) {
  const std::uint64_t id = completions.front().wr_id;
  std::uint32_t count = 0;
  std::uint64_t bytes = 0;
  for (const ibv_wc& completion : completions) {
    if (completion.wr_id != id || completion.status != IBV_WC_SUCCESS) {
      break;
    }
    entry& arrived = posted_.pop();
    describe_message(arrived.message, completion);
    if (!waiting_.empty() && delivering_) {
      BOOST_ASSERT(filled_.empty());
      deliver(static_cast<receive_operation&>(waiting_.pop()), arrived);
    } else {
      filled_.push(arrived);
    }
    bytes += completion.byte_len;
    ++count;
  }
  posted_count_ -= count;
  link_.traffic.receives += count;
  link_.bytes_arrived += bytes;
  came_alone_ = count == 1;
  link_.notify_watcher();
  if (!queued_.empty()) {
    link_.engine.defer(*this);
  }
  return count;
}

void receive_queue::open(std::uint32_t depth) {
  for (entry& queued : queued_) {
    check_usable(queued.message.slice_, queued.rest);
    describe(queued);
  }
  depth_ = depth;
  was_refused_ = false;
  post_queued();
}

void receive_queue::start_delivering() {
  delivering_ = true;
  deliver_to_waiting();
}

void receive_queue::deliver_to_waiting() {
  while (!waiting_.empty() && can_deliver()) {
    deliver(static_cast<receive_operation&>(waiting_.pop()), filled_.pop());
  }
}

void receive_queue::release_buffers() {
  deferred_task::unlink();
  recycle(posted_);
  recycle(queued_);
  recycle(aside_);
  queued_count_ = 0;
  posted_count_ = 0;
}

void receive_queue::take_all_back() {
  BOOST_ASSERT(link_.qp == nullptr);
  queued_.prepend(posted_);
  queued_.prepend(filled_);
  queued_count_ = static_cast<std::size_t>(std::ranges::distance(queued_));
  posted_count_ = 0;
}

void receive_queue::discard_messages() {
  recycle(filled_);
  parked_.reset();
  delivering_ = false;
}

std::size_t receive_queue::next_capacity() const noexcept {
  if (posted_.empty()) {
    return shared_ ? shared_->buffer_size() : 0;
  }
  std::size_t capacity = posted_.front().message.slice_.size();
  for (const memory_slice& slice : posted_.front().rest) {
    capacity += slice.size();
  }
  return capacity;
}

void receive_queue::recycle(entry& unused) noexcept {
  unused.message = {};
  unused.make_plain();
  pool_.give_back(unused);
}

void receive_queue::recycle(fifo<entry>& entries) noexcept {
  while (!entries.empty()) {
    recycle(entries.pop());
  }
}

}  // namespace rdmasio::detail
