#pragma once

#include <boost/asio/buffer.hpp>
#include <limits>
#include <rdmasio/buffers.hpp>
#include <rdmasio/detail/buffer_views.hpp>
#include <rdmasio/detail/transfer.hpp>
#include <span>

namespace rdmasio::detail {

/// The bytes of a request or a reply. One of the two is empty.
struct body_view {
  std::span<const boost::asio::const_buffer> buffers{};
  std::span<const memory_slice> slices{};
};

/// Calls `use` with a `body_view` that is valid during the call.
template <source_buffers Buffers, class Use>
void visit_body(const Buffers& buffers, const Use& use) {
  if constexpr (registered_buffers<Buffers>) {
    detail::visit_buffers(buffers, [&](auto slices) { use(body_view{.slices = slices}); });
  } else {
    detail::visit_sequence<boost::asio::const_buffer>(
        buffers, std::numeric_limits<std::size_t>::max(),
        [&](auto pieces) { use(body_view{.buffers = pieces}); });
  }
}

}  // namespace rdmasio::detail
