#pragma once

#include <cstddef>
#include <memory>

namespace rdmasio::command {

/// Counts the clients that a listener is serving. It must outlive their places.
class client_count {
  struct give_back {
    void operator()(std::size_t* taken) const noexcept { --*taken; }
  };

 public:
  /// A client counts until this is destroyed.
  using place = std::unique_ptr<std::size_t, give_back>;

  [[nodiscard]] bool is_full(std::size_t limit) const { return taken_ >= limit; }
  [[nodiscard]] place take() { return place(&++taken_); }

 private:
  std::size_t taken_ = 0;
};

}  // namespace rdmasio::command
