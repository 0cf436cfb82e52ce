#include "channel/frame_pool.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "verbs/locked_memory.hpp"
#include "verbs/per_device.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::size_t first_count = 4;
constexpr std::size_t most_at_first = std::size_t{512} * 1024;

/// The small frames that one busy channel can have in flight, so that it grows the pool only once.
constexpr std::size_t least_growth = 16;

/// Registration blocks the thread that runs the `io_context`, so a helper does larger steps.
constexpr std::size_t largest_synchronous_growth = std::size_t{256} * 1024;

using registry = std::map<std::pair<const domain_state*, std::size_t>, std::weak_ptr<frame_pool>>;

}  // namespace

std::shared_ptr<frame_pool> frame_pool::of(io_engine& engine,
                                           const std::shared_ptr<domain_state>& domain,
                                           std::size_t frame_size, kind what) {
  return shared_entry(engine.service<registry>(), {domain.get(), frame_size}, [&] {
    auto pool = std::make_shared<frame_pool>(engine, domain, frame_size);
    if (what == kind::small_frames) {
      // Without them a channel is slower, but works.
      const std::size_t count = std::clamp<std::size_t>(most_at_first / frame_size, 1, first_count);
      const diagnostics failure =
          attempt([&] { register_buffers(*pool->first_, domain, frame_size, count); });
      if (failure.code && !is_shortage(failure.code)) {
        throw diagnosed_error(failure);
      }
    }
    return pool;
  });
}

frame_pool::frame_pool(io_engine& engine, std::shared_ptr<domain_state> domain,
                       std::size_t frame_size)
    : engine_(engine), domain_(std::move(domain)), frame_size_(frame_size), first_(make_list()) {
  engine.service<growth_holders>().push_back(*this);
}

frame_pool::~frame_pool() {
  first_->close();
  if (grown_) {
    grown_->close();
  }
}

std::shared_ptr<free_list> frame_pool::make_list() {
  return std::make_shared<free_list>(engine_, frame_size_, [this] { wake_waiters(); });
}

memory_slice frame_pool::take_free(bool report_return) {
  memory_slice buffer = first_->take(report_return);
  if (buffer.size() == 0 && grown_) {
    buffer = grown_->take(report_return);
    taken_since_tick_ += buffer.size() != 0 ? 1U : 0U;
  }
  return buffer;
}

memory_slice frame_pool::take(waiter& otherwise) {
  memory_slice buffer = take_free(false);
  if (buffer.size() == 0) [[unlikely]] {
    if (!was_refused_ && !is_growing()) {
      was_refused_ = true;
      attempt([this] { grow(); });
    }
    buffer = take_free(true);
    if (buffer.size() == 0 && !otherwise.is_linked()) {
      waiters_.push_back(otherwise);
    }
  }
  return buffer;
}

/// Doubles the growth, or adds as much as the budget has left.
void frame_pool::grow() {
  if (!tick_.is_set()) {
    watch();
  }
  const std::size_t stride = in_whole_cache_lines(frame_size_);
  const std::size_t present = grown_ ? grown_->buffer_count() : 0;
  const std::size_t least =
      std::clamp<std::size_t>(largest_synchronous_growth / stride, 1, least_growth);
  const auto share = std::make_shared<growth_share>(stride, std::max(present, least) * stride,
                                                    growth_share::reach::near_limit);
  if (share->size() == 0) {
    return;
  }
  const auto allocate = [share, stride, domain = domain_] {
    return allocate_connection_region(domain, share->size() / stride * stride,
                                      with_relaxed_ordering, share);
  };
  if (share->size() <= largest_synchronous_growth) {
    add(allocate());
    return;
  }
  const auto made = std::make_shared<memory_region>();
  registering_.start(
      engine_, "grow a window", [made, allocate] { *made = allocate(); },
      [this, made](const diagnostics& outcome) {
        was_refused_ = true;
        attempt([&] {
          wake_waiters();
          watch();
          if (!outcome.code) {
            add(*made);
          }
        });
      });
}

void frame_pool::add(const memory_region& memory) {
  if (!grown_) {
    grown_ = make_list();
  }
  grown_->add_buffers(memory, in_whole_cache_lines(frame_size_));
  was_refused_ = false;
}

void frame_pool::watch() {
  taken_since_tick_ = 0;
  tick_.set(engine_, growth_idle_limit, [this] { on_tick(); });
}

void frame_pool::on_tick() noexcept {
  was_refused_ = false;
  // The pool may be twice as large as it needs to be.
  const bool is_used = grown_ && 2 * taken_since_tick_ >= grown_->buffer_count();
  if (!is_used || attempt([this] { watch(); }).code) {
    drop_growth();
  }
}

void frame_pool::recall() noexcept {
  registering_.abandon();
  drop_growth();
  was_refused_ = tick_.is_set();
}

/// Buffers in flight go when the device has sent them.
void frame_pool::drop_growth() noexcept {
  if (const std::shared_ptr<free_list> dropped = std::exchange(grown_, nullptr)) {
    dropped->close();
  }
  attempt([this] { wake_waiters(); });
}

void frame_pool::wake_waiters() {
  waiters_.clear_and_dispose([this](waiter* each) { engine_.defer(*each->task); });
}

}  // namespace rdmasio::detail
