// `asio::connect` and `asio::async_connect`, for our sockets.
#pragma once

#include <boost/asio/append.hpp>
#include <boost/asio/post.hpp>
#include <concepts>
#include <iterator>
#include <rdmasio/detail/launch.hpp>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/token.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace rdmasio {
class any_stream;
}

namespace rdmasio::detail {

template <class T>
concept tcp_address = std::same_as<T, boost::asio::ip::tcp::endpoint> ||
                      std::same_as<T, boost::asio::ip::basic_resolver_entry<boost::asio::ip::tcp>>;

template <class T>
concept endpoint_iterator = requires(T position) {
  { *position } -> std::convertible_to<endpoint>;
  ++position;
};

template <class T>
concept endpoint_range = requires(const T& range) {
  { std::begin(range) } -> endpoint_iterator;
};

/// The first argument of a member that connects over a range, or between two iterators. To an
/// `any_stream`, a vector of our endpoints is an `address_list`.
template <class T, class Socket>
concept range_for = (endpoint_range<T> || endpoint_iterator<T>) &&
                    !(std::same_as<Socket, any_stream> && std::same_as<T, std::vector<endpoint>>);

template <class T>
concept connect_condition =
    std::is_invocable_r_v<bool, T&, const error_code&, const boost::asio::ip::tcp::endpoint&>;

/// Asio's deprecated forms take only the first iterator, and end at one that is value-initialized.
template <class T, class... Rest>
concept lone_iterator =
    endpoint_iterator<T> && !endpoint_range<T> && (!std::same_as<std::decay_t<Rest>, T> && ...);

/// The executor's default token if it has one, and otherwise ours.
template <class Executor>
struct default_token_of : std::type_identity<default_token> {};
template <class Executor>
  requires requires { typename Executor::default_completion_token_type; }
struct default_token_of<Executor>
    : std::type_identity<typename Executor::default_completion_token_type> {};

template <class Socket>
using default_token_for = typename default_token_of<typename Socket::executor_type>::type;

template <class Iterator>
struct iterator_pair {
  [[nodiscard]] Iterator begin() const { return first; }
  [[nodiscard]] Iterator end() const { return last; }

  Iterator first;
  Iterator last;
};

struct any_endpoint {
  bool operator()(const error_code& /*last*/, const endpoint& /*next*/) const { return true; }
};

/// Goes through the endpoints that the condition accepts. It can be moved at any time.
template <class Range, class Condition>
class connect_attempts {
  using element = std::remove_cvref_t<decltype(*std::begin(std::declval<const Range&>()))>;

 public:
  using address =
      std::conditional_t<std::same_as<element, endpoint>, endpoint, boost::asio::ip::tcp::endpoint>;

  connect_attempts(Range endpoints, Condition condition)
      : endpoints_(std::move(endpoints)), condition_(std::move(condition)) {}

  /// Returns false if none is left. `last` is how the attempt before has ended.
  bool advance(const error_code& last) {
    index_ += std::exchange(has_begun_, true) ? 1 : 0;
    auto next = position();
    for (; next != std::end(endpoints_) && !condition_(last, *next); ++next) {
      ++index_;
    }
    return next != std::end(endpoints_);
  }

  [[nodiscard]] address current() const { return *position(); }

  /// What Asio gives: an iterator for a pair of them, and otherwise an endpoint.
  [[nodiscard]] auto result(const error_code& outcome) const {
    if constexpr (std::same_as<Range, iterator_pair<decltype(position())>>) {
      return outcome ? endpoints_.end() : position();
    } else {
      return outcome ? address() : current();
    }
  }

  /// Opening the socket lets it be told from one that its owner has closed between two attempts.
  template <class Socket>
  static void prepare(Socket& socket) {
    socket.reopen();
  }

 private:
  [[nodiscard]] auto position() const { return std::next(std::begin(endpoints_), index_); }

  Range endpoints_;
  Condition condition_;
  std::ptrdiff_t index_ = 0;
  bool has_begun_ = false;
};

template <class Socket, endpoint_range Range, connect_condition Condition>
auto connect_range(Socket& socket, const Range& endpoints, Condition condition, error_code& ec) {
  connect_attempts attempts(endpoints, std::move(condition));
  ec = boost::asio::error::not_found;
  if (attempts.advance({})) {
    attempts.prepare(socket);
    while (socket.connect(attempts.current(), ec) && attempts.advance(ec)) {
    }
  }
  return attempts.result(ec);
}

template <class Socket, endpoint_range Range>
auto connect_range(Socket& socket, const Range& endpoints, error_code& ec) {
  return detail::connect_range(socket, endpoints, any_endpoint(), ec);
}

template <class Socket, endpoint_range Range, connect_condition Condition = any_endpoint>
auto connect_range(Socket& socket, const Range& endpoints, Condition condition = {}) {
  error_code ec;
  auto result = detail::connect_range(socket, endpoints, std::move(condition), ec);
  if (ec) {
    const diagnostics cause = socket.diagnostics();
    throw diagnosed_error(cause.code == ec ? cause : diagnostics{ec, "connect"});
  }
  return result;
}

template <class Socket, endpoint_iterator Iterator, class... Rest>
auto connect_range(Socket& socket, Iterator begin, Iterator end, Rest&&... rest) {
  return detail::connect_range(socket, iterator_pair<Iterator>{begin, end},
                               std::forward<Rest>(rest)...);
}

template <class Socket, class Iterator, class... Rest>
  requires lone_iterator<Iterator, Rest...>
auto connect_range(Socket& socket, Iterator begin, Rest&&... rest) {
  return detail::connect_range(socket, begin, Iterator(), std::forward<Rest>(rest)...);
}

template <class Socket, class Attempts>
struct connecting_range {
  template <class Self>
  void operator()(Self& self) {
    if (attempts.advance({})) {
      attempts.prepare(socket);
      socket.async_connect(attempts.current(), std::move(self));
    } else {
      const auto executor = socket.get_executor();
      boost::asio::post(executor, boost::asio::append(std::move(self), nullptr));
    }
  }

  template <class Self>
  void operator()(Self& self, std::nullptr_t /*there was no endpoint*/) {
    complete(self, boost::asio::error::not_found);
  }

  template <class Self>
  void operator()(Self& self, const error_code& outcome) {
    const bool has_failed = outcome && outcome != boost::asio::error::operation_aborted;
    if (has_failed && (!socket.is_open() || !!self.cancelled())) {
      complete(self, boost::asio::error::operation_aborted);
    } else if (has_failed && attempts.advance(outcome)) {
      socket.async_connect(attempts.current(), std::move(self));
    } else {
      complete(self, outcome);
    }
  }

  template <class Self>
  void complete(Self& self, const error_code& outcome) {
    self.complete(outcome, attempts.result(outcome));
  }

  Socket& socket;
  Attempts attempts;
};

// A condition needs a token after it, because nothing tells it from a handler.
template <class Socket, endpoint_range Range, class Condition, class Token>
auto async_connect_range(Socket& socket, const Range& endpoints, Condition condition,
                         Token&& token) {
  connect_attempts attempts(endpoints, std::move(condition));
  return detail::compose<decltype(attempts.result({}))>(
      socket.get_executor(), std::forward<Token>(token),
      connecting_range<Socket, decltype(attempts)>{socket, std::move(attempts)});
}

template <class Socket, endpoint_range Range, class Token = default_token_for<Socket>>
auto async_connect_range(Socket& socket, const Range& endpoints, Token&& token = {}) {
  return detail::async_connect_range(socket, endpoints, any_endpoint(), std::forward<Token>(token));
}

template <class Socket, endpoint_iterator Iterator, class... Rest>
auto async_connect_range(Socket& socket, Iterator begin, Iterator end, Rest&&... rest) {
  return detail::async_connect_range(socket, iterator_pair<Iterator>{begin, end},
                                     std::forward<Rest>(rest)...);
}

template <class Socket, class Iterator, class... Rest>
  requires lone_iterator<Iterator, Rest...>
auto async_connect_range(Socket& socket, Iterator begin, Rest&&... rest) {
  return detail::async_connect_range(socket, begin, Iterator(), std::forward<Rest>(rest)...);
}

}  // namespace rdmasio::detail
