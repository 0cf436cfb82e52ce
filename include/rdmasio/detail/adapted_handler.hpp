#pragma once

#include <boost/asio/associator.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio::detail {

/// A handler that calls `adapter(handler, results...)`. It has the executor, allocator and
/// cancellation slot of `handler`.
template <class Handler, class Adapter>
struct adapted_handler {
  template <class... Results>
  void operator()(Results&&... results) {
    adapter(std::move(handler), std::forward<Results>(results)...);
  }

  Handler handler;
  [[no_unique_address]] Adapter adapter;
};

template <class Handler, class Adapter>
adapted_handler<std::decay_t<Handler>, Adapter> adapt(Handler&& handler, Adapter adapter) {
  return {std::forward<Handler>(handler), std::move(adapter)};
}

}  // namespace rdmasio::detail

template <template <class, class> class Associator, class Handler, class Adapter, class Fallback>
struct boost::asio::associator<Associator, rdmasio::detail::adapted_handler<Handler, Adapter>,
                               Fallback> : Associator<Handler, Fallback> {
  using adapted = rdmasio::detail::adapted_handler<Handler, Adapter>;
  using type = typename Associator<Handler, Fallback>::type;

  static type get(const adapted& outer) noexcept {
    return Associator<Handler, Fallback>::get(outer.handler);
  }
  static decltype(auto) get(const adapted& outer, const Fallback& fallback) noexcept {
    return Associator<Handler, Fallback>::get(outer.handler, fallback);
  }
};
