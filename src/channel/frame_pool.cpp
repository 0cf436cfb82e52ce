#include "channel/frame_pool.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "verbs/per_device.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::size_t first_count = 4;

/// The frames that one busy channel can have in flight, so that it grows the pool only once.
constexpr std::size_t least_growth = 16;

/// Registration blocks the thread that runs the `io_context`, so each step is kept small.
constexpr std::size_t largest_growth = std::size_t{512} * 1024;

using registry = std::map<std::pair<const domain_state*, std::size_t>, std::weak_ptr<frame_pool>>;

}  // namespace

std::shared_ptr<frame_pool> frame_pool::of(io_engine& engine,
                                           const std::shared_ptr<domain_state>& domain,
                                           std::size_t frame_size) {
  return shared_entry(engine.service<registry>(), {domain.get(), frame_size}, [&] {
    auto pool = std::make_shared<frame_pool>(engine, domain, frame_size);
    pool->grow();
    return pool;
  });
}

frame_pool::frame_pool(io_engine& engine, std::shared_ptr<domain_state> domain,
                       std::size_t frame_size)
    : engine_(engine),
      domain_(std::move(domain)),
      frame_size_(frame_size),
      free_list_(std::make_shared<free_list>(engine, frame_size, [this] { wake_waiters(); })) {}

void frame_pool::grow() {
  const std::size_t most = std::max<std::size_t>(largest_growth / frame_size_, 1);
  const std::size_t present = free_list_->buffer_count();
  register_buffers(*free_list_, domain_, frame_size_,
                   std::min(present == 0 ? first_count : std::max(present, least_growth), most));
}

void frame_pool::grow_first_time() noexcept {
  if (free_list_->buffer_count() <= first_count) {
    attempt([this] { grow(); });
  }
}

memory_slice frame_pool::take(waiter& otherwise) {
  memory_slice buffer = free_list_->take(false);
  if (buffer.size() == 0) [[unlikely]] {
    if (waiters_.empty()) {
      attempt([this] { grow(); });
    }
    buffer = free_list_->take(true);
    if (buffer.size() == 0 && !otherwise.is_linked()) {
      waiters_.push_back(otherwise);
    }
  }
  return buffer;
}

void frame_pool::wake_waiters() {
  waiters_.clear_and_dispose([this](waiter* each) { engine_.defer(*each->task); });
}

}  // namespace rdmasio::detail
