#include "verbs/free_list.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <cstring>
#include <utility>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {

/// Counts the references to one buffer, and carries its region's keys for the data path.
struct free_list::buffer final : registration {
  void retire() const noexcept override;
  [[nodiscard]] const registration& whole() const noexcept override;

  chunk* parent = nullptr;
  std::byte* data = nullptr;
  mutable std::shared_ptr<chunk> keeps_parent;  // Set while the buffer is in use.
  mutable const buffer* next_free = nullptr;
};

struct free_list::chunk : std::enable_shared_from_this<chunk> {
  chunk(std::shared_ptr<free_list> on, memory_slice region, std::size_t count)
      : owner(std::move(on)), memory(std::move(region)), buffers(count) {}

  std::shared_ptr<free_list> owner;
  memory_slice memory;
  std::vector<buffer> buffers;
};

void free_list::buffer::retire() const noexcept {
  BOOST_ASSERT(keeps_parent != nullptr);
  const std::shared_ptr<chunk> kept = std::move(keeps_parent);
  kept->owner->put_back(*this);
}

const registration& free_list::buffer::whole() const noexcept {
  return *internals::region_of(parent->memory);
}

free_list::free_list(io_engine& engine, std::size_t buffer_size, std::function<void()> on_return)
    : engine_(engine),
      executor_(engine.handlers().executor()),
      buffer_size_(buffer_size),
      on_return_(std::move(on_return)) {}

void free_list::add_buffers(const memory_region& memory, std::size_t stride) {
  BOOST_ASSERT(buffer_size_ <= stride && stride <= memory.size());
  chunk& added = *chunks_.emplace_back(
      std::make_shared<chunk>(shared_from_this(), memory, memory.size() / stride));
  const registration& region = *internals::region_of(added.memory);
  std::byte* next = memory.data();
  for (std::size_t i = 0; i < added.buffers.size(); ++i) {
    buffer& each = added.buffers[i];
    each.domain = region.domain;
    each.local_key = region.local_key;
    each.remote_key = region.remote_key;
    each.parent = &added;
    each.data = std::exchange(next, next + stride);
    each.next_free = i + 1 < added.buffers.size() ? &added.buffers[i + 1] : nullptr;
  }
  buffer_count_ += added.buffers.size();
  const std::scoped_lock held(mutex_);
  added.buffers.back().next_free = std::exchange(free_, added.buffers.data());
}

memory_slice free_list::take(bool report_return) {
  BOOST_ASSERT(!report_return || on_return_);
  const std::scoped_lock held(mutex_);
  if (free_ == nullptr) {
    wants_report_ |= report_return;
    return {};
  }
  const buffer& taken = *std::exchange(free_, free_->next_free);
  BOOST_ASSERT(taken.keeps_parent == nullptr);
  taken.keeps_parent = taken.parent->shared_from_this();
  return internals::make<memory_slice>(&taken, taken.data, buffer_size_);
}

bool free_list::is_all_free() const noexcept {
  return std::ranges::all_of(chunks_, [](const auto& each) { return each.use_count() == 1; });
}

void free_list::close() {
  {
    const std::scoped_lock held(mutex_);
    is_open_ = false;
    free_ = nullptr;
    executor_ = {};
  }
  chunks_.clear();
}

void free_list::put_back(const buffer& returned) noexcept {
  if (clears_ && !forks_.is_in_child()) {  // A child may lack the memory.
    std::memset(returned.data, 0, buffer_size_);
  }
  const std::scoped_lock held(mutex_);
  if (!is_open_) {
    return;
  }
  returned.next_free = std::exchange(free_, &returned);
  if (std::exchange(wants_report_, false) && !std::exchange(is_report_posted_, true)) {
    post_report();
  }
}

/// Called under `mutex_`. That blocks `close`, so the execution context cannot be destroyed
/// meanwhile.
void free_list::post_report() {
  auto report = [self = shared_from_this()] {
    const auto engine_held = self->engine_.lock();
    self->mutex_.lock();
    self->is_report_posted_ = false;
    self->mutex_.unlock();
    if (self->is_open_) {
      self->on_return_();
    }
  };
  executor_.post(report_memory_, std::move(report));
}

void register_buffers(free_list& to, const std::shared_ptr<domain_state>& domain, std::size_t size,
                      std::size_t count) {
  const std::size_t stride = in_whole_cache_lines(size);
  to.add_buffers(allocate_region(domain, count * stride, with_relaxed_ordering), stride);
}

}  // namespace rdmasio::detail
