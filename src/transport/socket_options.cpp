#include "transport/socket_options.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "transport/socket_core.hpp"

namespace rdmasio::detail {
namespace {

struct option_name {
  int level;
  int name;

  [[nodiscard]] bool matches(const socket_option& option) const noexcept {
    return level == option.level && name == option.name;
  }
};

/// Either value allows what a stream does anyway, so it is only remembered.
struct inert_flag {
  option_name id;
  bool by_default = false;
};

const auto& inert_flags() {
  const asio::socket_base::enable_connection_aborted aborted;
  static const auto flags = std::to_array<inert_flag>({
      {{IPPROTO_TCP, TCP_NODELAY}, true},   // Nothing waits to fill a packet.
      {{IPPROTO_TCP, TCP_QUICKACK}, true},  // The device acknowledges.
      {{SOL_SOCKET, SO_REUSEADDR}},         // A port is free as soon as it is closed.
      {{SOL_SOCKET, SO_OOBINLINE}},         // No out-of-band data ever comes.
      {{SOL_SOCKET, SO_BROADCAST}},         // These three do nothing for a TCP connection either.
      {{SOL_SOCKET, SO_DEBUG}},
      {{aborted.level(asio::ip::tcp::v4()), aborted.name(asio::ip::tcp::v4())}},
      {{IPPROTO_IPV6, IPV6_V6ONLY}},  // An acceptor reads it when it binds.
  });
  return flags;
}

/// An option that only ever has one value.
struct fixed_value {
  option_name id;
  int value;
  const char* reason;
};

constexpr auto fixed_values = std::to_array<fixed_value>({
    {{SOL_SOCKET, SO_DONTROUTE}, 0, "the routing table always decides"},
    {{SOL_SOCKET, SO_REUSEPORT}, 0, "only one listener can have an RDMA port"},
    {{SOL_SOCKET, SO_RCVLOWAT}, 1, "a read or a wait ends with the first byte"},
    {{SOL_SOCKET, SO_SNDLOWAT}, 1, "a write or a wait ends with the first byte of room"},
});

constexpr option_name keep_alive{SOL_SOCKET, SO_KEEPALIVE};
constexpr option_name linger_time{SOL_SOCKET, SO_LINGER};
constexpr option_name send_buffer{SOL_SOCKET, SO_SNDBUF};
constexpr option_name receive_buffer{SOL_SOCKET, SO_RCVBUF};

bool is_type_of_service(const socket_option& option) {
  return option_name{IPPROTO_IP, IP_TOS}.matches(option) ||
         option_name{IPPROTO_IPV6, IPV6_TCLASS}.matches(option);
}

std::optional<buffer_side> buffer_of(const socket_option& option) {
  if (send_buffer.matches(option)) {
    return buffer_side::send;
  }
  return receive_buffer.matches(option) ? std::optional(buffer_side::receive) : std::nullopt;
}

template <class Table>
std::optional<std::size_t> index_in(const Table& table, const socket_option& option) {
  const auto found =
      std::ranges::find_if(table, [&](const auto& each) { return each.id.matches(option); });
  return found != table.end() ? std::optional<std::size_t>(found - table.begin()) : std::nullopt;
}

[[noreturn]] void refuse_option(error_code code, const socket_option& option, std::string why) {
  fail(code, fmt::format("use socket option {} of level {}", option.name, option.level), {},
       std::move(why));
}

template <class Value>
Value value_of(const socket_option& option) {
  Value value{};
  if (option.value.size() < sizeof value) {
    refuse_option(asio::error::invalid_argument, option, "its value is too short");
  }
  std::memcpy(&value, option.value.data(), sizeof value);
  return value;
}

template <class Value>
void store(socket_option& option, Value value) {
  std::ignore = value_of<Value>(option);
  option.value.resize(sizeof value);
  std::memcpy(option.value.data(), &value, sizeof value);
}

[[noreturn]] void refuse_unknown(const socket_option& option) {
  refuse_option(asio::error::no_protocol_option, option,
                "RDMA has nothing like it; see stream_options for what can be set");
}

void set_type_of_service(socket_core& socket, const socket_option& option) {
  const auto wanted = static_cast<std::uint8_t>(value_of<int>(option));
  if (connection_options* const options = socket.options_for_next_connect()) {
    options->parameters.type_of_service = wanted;
  } else if (socket.options().parameters.type_of_service.value_or(0) != wanted) {
    refuse_option(error::not_supported, option,
                  "the type of service is chosen by the client, before it connects");
  }
}

}  // namespace

void set_option(socket_core& socket, const socket_option& option) {
  if (const auto flag = index_in(inert_flags(), option)) {
    const bool is_on = value_of<int>(option) != 0;
    socket.settings().changed_flags[*flag] = is_on != inert_flags().at(*flag).by_default;
  } else if (const auto fixed = index_in(fixed_values, option)) {
    if (value_of<int>(option) != fixed_values.at(*fixed).value) {
      refuse_option(error::not_supported, option, fixed_values.at(*fixed).reason);
    }
  } else if (const auto side = buffer_of(option)) {
    socket.protocol().limit_buffer(*side, static_cast<unsigned>(value_of<int>(option)));
  } else if (keep_alive.matches(option)) {
    socket.set_keepalive(value_of<int>(option) != 0);
  } else if (linger_time.matches(option)) {
    const auto [is_on, seconds] = value_of<linger>(option);
    const auto limit = std::chrono::duration<int>(seconds < 0 ? INT_MAX : seconds);
    socket.settings().linger = is_on != 0 ? std::optional(limit) : std::nullopt;
  } else if (is_type_of_service(option)) {
    set_type_of_service(socket, option);
  } else {
    refuse_unknown(option);
  }
}

void get_option(socket_core& socket, socket_option& option) {
  if (const auto flag = index_in(inert_flags(), option)) {
    const bool is_on = socket.settings().changed_flags[*flag] != inert_flags().at(*flag).by_default;
    store(option, is_on ? 1 : 0);
  } else if (const auto fixed = index_in(fixed_values, option)) {
    store(option, fixed_values.at(*fixed).value);
  } else if (const auto side = buffer_of(option)) {
    store(option, static_cast<int>(socket.protocol().buffer_limit(*side)));
  } else if (keep_alive.matches(option)) {
    store(option, socket.has_keepalive() ? 1 : 0);
  } else if (linger_time.matches(option)) {
    const auto limit = socket.settings().linger;
    store(option, limit ? linger{1, limit->count()} : linger{});
  } else if (is_type_of_service(option)) {
    store(option, int{socket.options().parameters.type_of_service.value_or(0)});
  } else {
    refuse_unknown(option);
  }
}

void check_inheritable(const socket_option& option) {
  if (is_type_of_service(option) && value_of<int>(option) != 0) {
    refuse_option(error::not_supported, option, "the type of service is chosen by the client");
  }
}

bool check_v6_only(const socket_option& option, bool is_bound) {
  const bool is_v6_only = option_name{IPPROTO_IPV6, IPV6_V6ONLY}.matches(option);
  if (is_v6_only && is_bound) {
    fail(asio::error::invalid_argument, "set v6_only", {}, "the acceptor is bound already");
  }
  return is_v6_only;
}

void remember(option_list& list, socket_option option) {
  const option_name id{option.level, option.name};
  std::erase_if(list, [&id](const socket_option& each) { return id.matches(each); });
  list.push_back(std::move(option));
}

}  // namespace rdmasio::detail
