// Lets `boost::asio::connect` and `boost::asio::async_connect` take a `stream` or an `any_stream`.
// Asio's own take only its sockets, and qualified calls find overloads only in its namespace.
#pragma once

#include <boost/asio/connect.hpp>
#include <rdmasio/any_stream.hpp>
#include <rdmasio/stream.hpp>
#include <utility>

namespace boost::asio {

/// Every form that Asio has: over a range of endpoints or between two iterators, with a condition
/// or without. They close the socket first, and keep the first address that works. They fail with
/// `not_found` if there was none to try, and otherwise as the last one did.
template <rdmasio::detail::tcp_like Socket, class... Args>
auto connect(Socket& socket, Args&&... args) {
  return rdmasio::detail::connect_range(socket, std::forward<Args>(args)...);
}

/// The same, completing with `(error_code, endpoint)` or `(error_code, iterator)`. Terminal
/// cancellation, `cancel` or `close` ends it.
template <rdmasio::detail::tcp_like Socket, class... Args>
auto async_connect(Socket& socket, Args&&... args) {
  return rdmasio::detail::async_connect_range(socket, std::forward<Args>(args)...);
}

}  // namespace boost::asio
