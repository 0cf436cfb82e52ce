#pragma once

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <cstddef>
#include <vector>

namespace rdmasio::detail {

/// One of Asio's socket options, with its type erased: what `setsockopt` would be given.
struct socket_option {
  template <class Option>
  static socket_option from(const Option& option, const boost::asio::ip::tcp& protocol) {
    const auto* const bytes = reinterpret_cast<const std::byte*>(option.data(protocol));
    return {option.level(protocol), option.name(protocol), {bytes, bytes + option.size(protocol)}};
  }

  template <class Option>
  void copy_to(Option& option, const boost::asio::ip::tcp& protocol) const {
    std::ranges::copy(value, reinterpret_cast<std::byte*>(option.data(protocol)));
    option.resize(protocol, value.size());
  }

  int level = 0;
  int name = 0;
  std::vector<std::byte> value;
};

/// Options that are kept for sockets that do not exist yet, in the order in which they were set.
using option_list = std::vector<socket_option>;

}  // namespace rdmasio::detail
