#pragma once

#include <cstddef>
#include <memory>

#include "core/loop.hpp"

namespace rdmasio::detail {

/// A part of a loop that keeps spare queue entries for all its connections, so that a busy one
/// allocates nothing and an idle one holds nothing.
template <class Node>
class node_pool {
 public:
  node_pool() = default;
  node_pool(const node_pool&) = delete;
  node_pool& operator=(const node_pool&) = delete;
  ~node_pool() { spare_.clear_and_dispose(std::default_delete<Node>()); }

  Node& take() {
    if (spare_.empty()) {
      return *new Node;
    }
    Node& node = spare_.front();
    spare_.pop_front();
    return node;
  }

  void give_back(Node& node) noexcept {
    if (spare_.size() < most_spare) {
      spare_.push_front(node);
    } else {
      delete &node;
    }
  }

 private:
  static constexpr std::size_t most_spare = 8192;

  boost::intrusive::slist<Node> spare_;
};

}  // namespace rdmasio::detail
