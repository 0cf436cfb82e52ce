#pragma once

#include <boost/circular_buffer.hpp>
#include <cstddef>
#include <cstdint>

namespace rdmasio::detail {

/// Counts the bytes of some of a channel's work requests that the device has not finished.
class posted_bytes {
 public:
  /// `most_requests` can be unfinished at once.
  explicit posted_bytes(std::size_t most_requests) : requests_(most_requests) {}

  void add(std::uint64_t mark, std::size_t size) {
    total_ += size;
    requests_.push_back({mark, total_});
  }

  void reach(std::uint64_t mark) noexcept {
    for (; !requests_.empty() && requests_.front().mark <= mark; requests_.pop_front()) {
      finished_ = requests_.front().total;
    }
  }

  [[nodiscard]] std::uint64_t unfinished() const noexcept { return total_ - finished_; }
  [[nodiscard]] std::size_t unfinished_requests() const noexcept { return requests_.size(); }
  [[nodiscard]] std::uint64_t finished() const noexcept { return finished_; }

 private:
  struct request {
    std::uint64_t mark;
    std::uint64_t total;
  };

  boost::circular_buffer<request> requests_;
  std::uint64_t total_ = 0;
  std::uint64_t finished_ = 0;
};

}  // namespace rdmasio::detail
