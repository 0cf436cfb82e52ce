#pragma once

#include <algorithm>
#include <boost/assert.hpp>
#include <cstddef>
#include <rdmasio/detail/operation.hpp>
#include <utility>

namespace rdmasio::detail {

/// An engine service that keeps spare queue entries for all the engine's connections, so that a
/// busy connection allocates nothing and an idle one holds nothing.
template <class Node>
class node_pool {
 public:
  node_pool() = default;
  node_pool(const node_pool&) = delete;
  node_pool& operator=(const node_pool&) = delete;
  ~node_pool() {
    while (spare_ != nullptr) {
      delete &take();
    }
  }

  Node& take() {
    if (spare_ == nullptr) [[unlikely]] {
      return make();
    }
    BOOST_ASSERT(spare_capacity_ < most_spare);
    ++spare_capacity_;
    return static_cast<Node&>(*std::exchange(spare_, spare_->next));
  }

  /// Makes nodes until `count` exist, so that a queue does not allocate when it first fills.
  void reserve(std::size_t count) {
    while (made_ < std::min(count, most_spare)) {
      give_back(make());
    }
  }

  void give_back(Node& node) noexcept {
    if (spare_capacity_ == 0) [[unlikely]] {
      destroy(node);
      return;
    }
    --spare_capacity_;
    node.next = std::exchange(spare_, &node);
  }

 private:
  static constexpr std::size_t most_spare = 8192;

  [[gnu::noinline]] Node& make() {
    Node& node = *new Node;
    ++made_;
    return node;
  }

  [[gnu::noinline]] void destroy(Node& node) noexcept {
    --made_;
    delete &node;
  }

  queue_hook* spare_ = nullptr;
  std::size_t spare_capacity_ = most_spare;
  std::size_t made_ = 0;
};

}  // namespace rdmasio::detail
