#include "verbs/parked_messages.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace rdmasio::detail {
namespace {

/// Small messages count as larger ones, so that a flood of them also comes to an end.
std::size_t charge_for(const std::vector<std::byte>& message) noexcept {
  constexpr std::size_t least = 4096;
  return std::max(message.size(), least);
}

}  // namespace

parked_messages::parked_messages(io_engine& engine, std::shared_ptr<domain_state> domain,
                                 const received& first)
    : domain_(std::move(domain)),
      buffer_size_(first.slice().size()),
      buffers_(std::make_shared<free_list>(engine, buffer_size_, nullptr)) {
  add(first);
}

void parked_messages::add(const received& message) {
  const std::byte* const bytes = message.slice().data();
  parked& added = messages_.emplace_back(parked{message, {bytes, bytes + message.data().size()}});
  std::ignore = std::move(added.description).slice();
  bytes_ += charge_for(added.bytes);
}

std::pair<received, memory_slice> parked_messages::take() {
  memory_slice buffer = buffers_->take(false);
  if (buffer.size() == 0) {
    register_buffers(*buffers_, domain_, buffer_size_,
                     std::clamp<std::size_t>(buffers_->buffer_count(), 1, messages_.size()));
    buffer = buffers_->take(false);
  }
  const parked first = std::move(messages_.front());
  messages_.pop_front();
  bytes_ -= charge_for(first.bytes);
  asio::buffer_copy(buffer.buffer(), asio::buffer(first.bytes));
  return {first.description, std::move(buffer)};
}

}  // namespace rdmasio::detail
