#pragma once

#include <boost/assert.hpp>
#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <initializer_list>
#include <rdmasio/detail/operation.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio::detail {

/// A FIFO of pending operations that finds and removes any of them in constant time. `Entry` is
/// `operation`, or a `wait_hook` whose member `op` points to one or is null. It owns nothing.
///
/// An operation that leaves the queue must complete, or join another.
template <class Entry = operation>
class operation_queue {
  using list = boost::intrusive::list<Entry, boost::intrusive::base_hook<wait_hook>,
                                      boost::intrusive::constant_time_size<false>>;

 public:
  using iterator = list::iterator;

  operation_queue() = default;
  operation_queue(const operation_queue&) = delete;
  operation_queue& operator=(const operation_queue&) = delete;
  ~operation_queue() = default;

  [[nodiscard]] bool empty() const noexcept { return begin() == end(); }
  [[nodiscard]] Entry& front() noexcept { return entries_.front(); }
  [[nodiscard]] const Entry& front() const noexcept { return entries_.front(); }
  [[nodiscard]] iterator begin() noexcept { return entries_.begin(); }
  [[nodiscard]] iterator end() noexcept { return entries_.end(); }
  [[nodiscard]] auto begin() const noexcept { return entries_.begin(); }
  [[nodiscard]] auto end() const noexcept { return entries_.end(); }

  void push(Entry& entry) noexcept {
    entries_.push_back(entry);
    if constexpr (std::is_same_v<Entry, operation>) {
      entry.queue = this;
      entry.entry = &entry;
    } else if (entry.op != nullptr) {
      entry.op->queue = this;
      entry.op->entry = &entry;
    }
  }

  Entry& pop() noexcept {
    BOOST_ASSERT(!empty());
    Entry& first = entries_.front();
    entries_.pop_front();
    return first;
  }

  /// The entry of a pending operation, or null if the operation waits somewhere else.
  [[nodiscard]] Entry* find(const operation& op) const noexcept {
    BOOST_ASSERT(op.owner != nullptr);
    return op.queue == this ? static_cast<Entry*>(op.entry) : nullptr;
  }

  void erase(Entry& entry) noexcept { entries_.erase(entries_.iterator_to(entry)); }

  /// Calls `visit` for each entry in order. It may erase that entry, but no other.
  template <class Visit>
  void for_each(Visit visit) {
    for (auto next = entries_.begin(); next != entries_.end();) {
      visit(*next++);
    }
  }

 private:
  list entries_;
};

/// The one of `queues` that holds `op`, and its entry there. Both are null if none does.
template <class Entry>
std::pair<operation_queue<Entry>*, Entry*> find_among(
    std::initializer_list<operation_queue<Entry>*> queues, const operation& op) noexcept {
  for (operation_queue<Entry>* const each : queues) {
    if (Entry* const found = each->find(op)) {
      return {each, found};
    }
  }
  return {};
}

}  // namespace rdmasio::detail
