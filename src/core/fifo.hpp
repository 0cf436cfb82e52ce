#pragma once

#include <boost/assert.hpp>
#include <cstddef>
#include <iterator>
#include <rdmasio/detail/operation.hpp>
#include <utility>

namespace rdmasio::detail {

/// A singly linked intrusive queue that owns nothing. A message passes through several of these,
/// and each step takes a third of the instructions that it takes in `boost::intrusive::slist`.
template <class T>
class fifo {
 public:
  class iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    iterator() = default;
    explicit iterator(queue_hook* at) noexcept : at_(at) {}

    T& operator*() const noexcept { return static_cast<T&>(*at_); }
    iterator& operator++() noexcept {
      at_ = at_->next;
      return *this;
    }
    iterator operator++(int) noexcept { return iterator(std::exchange(at_, at_->next)); }
    friend bool operator==(const iterator&, const iterator&) = default;

   private:
    queue_hook* at_ = nullptr;
  };

  fifo() = default;
  fifo(const fifo&) = delete;
  fifo& operator=(const fifo&) = delete;
  ~fifo() = default;

  [[nodiscard]] iterator begin() const noexcept { return iterator(first_); }
  [[nodiscard]] iterator end() const noexcept { return {}; }
  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  [[nodiscard]] T& front() const noexcept { return static_cast<T&>(*first_); }

  void push(T& item) noexcept {
    queue_hook& hook = item;
    hook.next = nullptr;
    *std::exchange(end_, &hook.next) = &hook;
  }

  T& pop() noexcept {
    BOOST_ASSERT(!empty());
    queue_hook& hook = *first_;
    first_ = hook.next;
    if (first_ == nullptr) {
      end_ = &first_;
    }
    return static_cast<T&>(hook);
  }

  /// Moves all of `earlier` in front of these.
  void prepend(fifo& earlier) noexcept {
    if (earlier.empty()) {
      return;
    }
    if (empty()) {
      end_ = earlier.end_;
    }
    *std::exchange(earlier.end_, &earlier.first_) = first_;
    first_ = std::exchange(earlier.first_, nullptr);
  }

 private:
  queue_hook* first_ = nullptr;
  queue_hook** end_ = &first_;
};

}  // namespace rdmasio::detail
