#include "channel/frame_supply.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "verbs/per_device.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::size_t first_count = 4;

/// What one busy channel can have in flight, so that it makes the supply grow only once.
constexpr std::size_t least_growth = 16;

/// Registering happens on the loop, so it is kept short.
constexpr std::size_t largest_growth = std::size_t{512} * 1024;

using registry = std::map<std::pair<const domain_state*, std::size_t>, std::weak_ptr<frame_supply>>;

}  // namespace

std::shared_ptr<frame_supply> frame_supply::of(loop& where,
                                               const std::shared_ptr<domain_state>& domain,
                                               std::size_t frame_size) {
  return shared_entry(where.part<registry>(), {domain.get(), frame_size}, [&] {
    auto supply = std::make_shared<frame_supply>(where, domain, frame_size);
    supply->grow();
    return supply;
  });
}

frame_supply::frame_supply(loop& where, std::shared_ptr<domain_state> domain,
                           std::size_t frame_size)
    : loop_(where),
      domain_(std::move(domain)),
      frame_size_(frame_size),
      shelf_(std::make_shared<shelf>(where, frame_size, [this] { wake_waiters(); })) {}

void frame_supply::grow() {
  const std::size_t most = std::max<std::size_t>(largest_growth / frame_size_, 1);
  const std::size_t present = shelf_->buffer_count();
  stock_new_buffers(*shelf_, domain_, frame_size_,
                    std::min(present == 0 ? first_count : std::max(present, least_growth), most));
}

memory_slice frame_supply::take(waiter& otherwise) {
  memory_slice buffer = shelf_->take(false);
  if (buffer.size() == 0) [[unlikely]] {
    if (waiters_.empty()) {
      attempt([this] { grow(); });
    }
    buffer = shelf_->take(true);
    if (buffer.size() == 0 && !otherwise.is_linked()) {
      waiters_.push_back(otherwise);
    }
  }
  return buffer;
}

void frame_supply::wake_waiters() {
  waiters_.clear_and_dispose([this](waiter* each) { loop_.defer(*each->task); });
}

}  // namespace rdmasio::detail
