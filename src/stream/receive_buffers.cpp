#include "stream/receive_buffers.hpp"

#include <boost/assert.hpp>

namespace rdmasio::detail {

receive_buffers::receive_buffers(memory first) : first_(std::move(first)) { advertise(); }

bool receive_buffers::wants_buffers_back() const noexcept {
  return grown_.bytes.empty() && std::ranges::any_of(buffers_, &buffer::is_grown);
}

void receive_buffers::take_back() {
  std::vector<std::byte> kept(unread_);
  take_in_parts(kept.data(), kept.size());
  unread_ = kept.size();
  spilled_ = std::move(kept);
  buffers_ = {};
  reading_ = filling_ = advertised_;
}

remote_buffer receive_buffers::advertise() noexcept {
  BOOST_ASSERT(has_free());
  const memory& from = grown_.bytes.empty() ? first_ : grown_;
  const std::size_t size = from.bytes.size() / 2;
  const std::size_t half = advertised_++ % 2;
  buffers_[half] = {.bytes = from.bytes.subspan(half * size, size),
                    .owner = from.owner,
                    .is_grown = &from == &grown_};
  return {from.remote.address + (half * size), size, from.remote.key};
}

std::size_t receive_buffers::peek(std::span<const boost::asio::mutable_buffer> to) const noexcept {
  const auto unread_in = [](const buffer& each) {
    return boost::asio::const_buffer(each.bytes.data(), each.filled) + each.read;
  };
  const std::array parts{boost::asio::buffer(spilled_) + spilled_read_,
                         unread_in(buffers_[reading_ % 2]),
                         unread_in(buffers_[(reading_ + 1) % 2])};
  return boost::asio::buffer_copy(to, parts);
}

void receive_buffers::take_in_parts(std::byte* to, std::size_t count) noexcept {
  BOOST_ASSERT(count <= unread_);
  unread_ -= count;
  const auto copy = [&](std::span<const std::byte> from, std::size_t& read) {
    const std::size_t size = std::min(count, from.size() - read);
    if (to != nullptr) {
      to = std::copy_n(from.data() + read, size, to);
    }
    read += size;
    count -= size;
    return read == from.size();
  };
  if (!spilled_.empty() && copy(spilled_, spilled_read_)) {
    spilled_ = std::vector<std::byte>();
    spilled_read_ = 0;
  }
  while (count != 0) {
    if (buffer& current = buffers_[reading_ % 2]; copy(current.bytes, current.read)) {
      current = {};
      ++reading_;
    }
  }
}

}  // namespace rdmasio::detail
