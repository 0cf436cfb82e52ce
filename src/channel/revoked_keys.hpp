#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <rdmasio/remote_buffer.hpp>
#include <unordered_map>
#include <vector>

namespace rdmasio::detail {

/// The latest grants that one side of a channel has revoked. Both sides keep this list by the same
/// rule. The peer refuses to use what is in it, and the side that grants never reuses it. It does
/// no I/O.
class revoked_keys {
 public:
  static constexpr std::size_t most = 16384;

  /// Devices reuse the upper 24 bits of a key, so half of the values of the rest must stay free.
  static constexpr std::size_t most_of_one_index = 128;

  void add(const remote_buffer& range) {
    std::vector<remote_buffer>& alike = by_index_[index_of(range)];
    alike.push_back(range);
    order_.push_back(index_of(range));
    if (alike.size() > most_of_one_index) {
      alike.erase(alike.begin());
    }
    if (order_.size() > most) {
      forget_one_of(order_.front());
      order_.pop_front();
    }
  }

  /// Whether `range` has the key of a revoked grant, and starts in it or reaches into it.
  [[nodiscard]] bool contains(const remote_buffer& range) const noexcept {
    const auto found = by_index_.find(index_of(range));
    return found != by_index_.end() &&
           std::ranges::any_of(found->second,
                               [&range](const remote_buffer& each) { return clash(each, range); });
  }

  static bool clash(const remote_buffer& one, const remote_buffer& other) noexcept {
    return one.key == other.key &&
           (other.address - one.address < one.size || one.address - other.address < other.size);
  }

 private:
  static std::uint32_t index_of(const remote_buffer& range) noexcept { return range.key >> 8U; }

  void forget_one_of(std::uint32_t index) noexcept {
    if (const auto found = by_index_.find(index); found != by_index_.end()) {
      found->second.erase(found->second.begin());
      if (found->second.empty()) {
        by_index_.erase(found);
      }
    }
  }

  std::unordered_map<std::uint32_t, std::vector<remote_buffer>> by_index_;
  std::deque<std::uint32_t> order_;
};

}  // namespace rdmasio::detail
