#pragma once

#include <boost/asio/awaitable.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <rdmasio/rpc/call.hpp>
#include <string>
#include <string_view>

namespace rdmasio::rpc {

/// When a method's request comes to the server.
enum class fetch : std::uint8_t {
  before_handler,  ///< Into the library's memory, for `call::request`.
  on_demand,       ///< Into the handler's memory, when it calls `call::async_receive`.
};

/// Handlers by method name. A server takes a copy.
class service {
 public:
  /// Called for each request, from several threads at once if the server has several.
  using handler_type = std::function<boost::asio::awaitable<void>(call&)>;

  /// `name` has 1 to 255 bytes. Throws `invalid_option` if not, if it has a handler already, or if
  /// `handler` is empty.
  service& on(std::string_view name, handler_type handler, fetch request = fetch::before_handler);

 private:
  friend detail::internals;

  struct method {
    handler_type handler;
    fetch request;
  };

  std::map<std::string, method, std::less<>> state_;
};

}  // namespace rdmasio::rpc
