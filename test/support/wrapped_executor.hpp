#pragma once

#include "support/test.hpp"

namespace rdmasio::test {

/// An executor of a type that the library cannot know, such as a tracing or priority wrapper.
struct wrapped_executor {
  /// How many functions this thread is running through such an executor.
  static inline thread_local int depth = 0;

  template <class Function>
  void execute(Function function) const {
    inner.execute([function = std::move(function)]() mutable {
      const std::unique_ptr<int, void (*)(int*)> leave(&++depth, [](int* count) { --*count; });
      std::move(function)();
    });
  }

  template <class Property>
    requires asio::can_query_v<const asio::any_io_executor&, Property>
  decltype(auto) query(const Property& property) const noexcept {
    return asio::query(inner, property);
  }

  wrapped_executor require(asio::execution::blocking_t::never_t never) const {
    return {asio::require(inner, never)};
  }

  template <class Property>
    requires asio::can_prefer_v<const asio::any_io_executor&, Property>
  friend wrapped_executor prefer(const wrapped_executor& self, const Property& property) {
    return {asio::prefer(self.inner, property)};
  }

  friend bool operator==(const wrapped_executor& a, const wrapped_executor& b) noexcept {
    return a.inner == b.inner;
  }

  asio::any_io_executor inner;
};

}  // namespace rdmasio::test
