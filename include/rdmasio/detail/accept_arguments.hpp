// Tells the arguments of an accept apart.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <concepts>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/executor_argument.hpp>
#include <rdmasio/token.hpp>
#include <type_traits>

namespace rdmasio::detail {

/// Where an accept can store its client's address.
template <class T>
concept endpoint_variable =
    std::same_as<T, endpoint> || std::same_as<T, boost::asio::ip::tcp::endpoint>;

template <class T>
concept executor_like = std::convertible_to<T, executor_argument>;

/// Asio takes any type for a token, so the others are ruled out by name.
template <class T, class Socket, class... Results>
concept accept_token = !std::derived_from<std::decay_t<T>, Socket> && !executor_like<T> &&
                       !endpoint_variable<std::decay_t<T>> && token_for<T, Results...>;

}  // namespace rdmasio::detail
