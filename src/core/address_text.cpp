#include "core/address_text.hpp"

#include <net/if.h>
#include <spdlog/fmt/compile.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <ostream>
#include <rdmasio/endpoint.hpp>

#include "core/failure.hpp"

namespace rdmasio {
namespace {

namespace ip = boost::asio::ip;
using detail::malformed;

constexpr std::string_view infiniband_prefix = "ib:[";

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  const std::size_t first = text.find_first_not_of(spaces);
  return first == std::string_view::npos
             ? std::string_view()
             : text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

bool starts_with_ignoring_case(std::string_view text, std::string_view lower_case_prefix) {
  return std::ranges::equal(text.substr(0, lower_case_prefix.size()), lower_case_prefix,
                            [](unsigned char a, char b) { return std::tolower(a) == b; });
}

template <class Number>
std::optional<Number> parse_number(std::string_view digits, int base = 10) {
  Number value{};
  const char* const end = std::to_address(digits.end());
  const auto [stop, problem] = std::from_chars(std::to_address(digits.begin()), end, value, base);
  return problem == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

/// Asio's parser turns an unknown interface into scope 0 without an error.
std::uint32_t parse_scope(std::string_view scope, std::string_view text) {
  if (const auto number = parse_number<std::uint32_t>(scope)) {
    return *number;
  }
  const std::uint32_t index = if_nametoindex(std::string(scope).c_str());
  if (index == 0) {
    malformed(text, fmt::format("there is no interface named \"{}\"", scope));
  }
  return index;
}

ip::address parse_ip(std::string_view host, std::string_view text) {
  if (host.empty()) {
    return ip::address_v4::any();
  }
  const std::size_t percent = host.find('%');
  error_code ec;
  ip::address address = ip::make_address(std::string(host.substr(0, percent)), ec);
  if (ec) {
    malformed(text, fmt::format("\"{}\" is not an IP address; a host name needs a resolver", host));
  }
  if (percent == std::string_view::npos) {
    return address;
  }
  if (!address.is_v6()) {
    malformed(text, "only IPv6 addresses have a scope");
  }
  return ip::address_v6(address.to_v6().to_bytes(), parse_scope(host.substr(percent + 1), text));
}

template <class Number>
void parse_field(Number& field, std::string_view digits, std::string_view text) {
  const auto value = starts_with_ignoring_case(digits, "0x")
                         ? parse_number<Number>(digits.substr(2), 16)
                         : parse_number<Number>(digits);
  if (!value) {
    malformed(text, fmt::format("\"{}\" is not a {}-bit number", digits, sizeof(Number) * 8));
  }
  field = *value;
}

void parse_setting(infiniband_address& address, std::string_view setting, std::string_view text) {
  const std::size_t equals = setting.find('=');
  const std::string_view name = setting.substr(0, equals);
  const std::string_view value = equals == std::string_view::npos ? "" : setting.substr(equals + 1);
  if (name == "pkey") {
    parse_field(address.partition_key, value, text);
  } else if (name == "mask") {
    parse_field(address.service_mask, value, text);
  } else if (name == "flow") {
    parse_field(address.flow_info, value, text);
  } else if (name == "scope") {
    parse_field(address.scope, value, text);
  } else {
    malformed(text, fmt::format("\"{}\" is not one of pkey, mask, flow and scope", name));
  }
}

/// `ib:[GID]:SERVICE[,NAME=NUMBER]...`, where SERVICE is a port or a whole id in hexadecimal.
endpoint parse_infiniband(std::string_view text) {
  auto [gid, rest] = detail::split_address(text.substr(infiniband_prefix.size() - 1));
  infiniband_address address;
  error_code ec;
  address.gid = ip::make_address_v6(std::string(gid), ec).to_bytes();
  if (ec || gid.find('%') != std::string_view::npos) {
    malformed(text, fmt::format("\"{}\" is not a GID, which is written like IPv6", gid));
  }
  const std::string_view service = rest.substr(0, rest.find(','));
  if (starts_with_ignoring_case(service, "0x")) {
    parse_field(address.service_id, service, text);
  } else {
    address.service_id = infiniband_address::service_id_for(detail::parse_port(service, text));
  }
  for (std::size_t comma = 0; (comma = rest.find(',')) != std::string_view::npos;) {
    rest.remove_prefix(comma + 1);
    parse_setting(address, rest.substr(0, rest.find(',')), text);
  }
  return endpoint(address);
}

std::string format_infiniband(const infiniband_address& address) {
  const infiniband_address usual;
  const auto port = static_cast<std::uint16_t>(address.service_id);
  std::string text = fmt::format("ib:[{}]:", ip::address_v6(address.gid).to_string());
  text += address.service_id == infiniband_address::service_id_for(port)
              ? std::to_string(port)
              : fmt::format("{:#x}", address.service_id);
  const auto append = [&]<class Number>(const char* name, Number infiniband_address::* field) {
    if (address.*field != usual.*field) {
      text += fmt::format(",{}={:#x}", name, address.*field);
    }
  };
  append("pkey", &infiniband_address::partition_key);
  append("mask", &infiniband_address::service_mask);
  append("flow", &infiniband_address::flow_info);
  append("scope", &infiniband_address::scope);
  return text;
}

}  // namespace

void detail::malformed(std::string_view text, std::string reason) {
  fail(error::malformed_address, fmt::format("parse \"{}\"", text), {}, std::move(reason));
}

bool detail::is_infiniband_text(std::string_view text) {
  return starts_with_ignoring_case(trimmed(text), infiniband_prefix);
}

detail::host_and_service detail::split_address(std::string_view text) {
  text = trimmed(text);
  if (text.find('\0') != std::string_view::npos) {
    malformed(text.substr(0, text.find('\0')), "it contains a null character");
  }
  if (text.find("://") != std::string_view::npos) {
    malformed(text, "only an address list takes a scheme; write just the host and the port");
  }
  const bool bracketed = text.starts_with('[');
  const std::size_t host_end = text.find(bracketed ? ']' : ':');
  if (bracketed && host_end == std::string_view::npos) {
    malformed(text, "the closing bracket is missing");
  }
  if (!bracketed && std::ranges::count(text, ':') > 1) {
    malformed(text, "an IPv6 address goes in brackets, before the port");
  }
  const std::size_t colon = bracketed ? host_end + 1 : host_end;
  if (colon >= text.size() || text[colon] != ':' || colon + 1 == text.size()) {
    malformed(text, "the port is missing");
  }
  return {bracketed ? text.substr(1, host_end - 1) : text.substr(0, host_end),
          text.substr(colon + 1)};
}

std::uint16_t detail::parse_port(std::string_view digits, std::string_view whole_text) {
  const auto port = parse_number<std::uint16_t>(digits);
  if (!port) {
    malformed(whole_text, fmt::format("port \"{}\" is not a number from 0 to 65535", digits));
  }
  return *port;
}

endpoint make_endpoint(std::string_view text) {
  text = trimmed(text);
  if (detail::is_infiniband_text(text)) {
    return parse_infiniband(text);
  }
  const auto [host, service] = detail::split_address(text);
  return {parse_ip(host, text), detail::parse_port(service, text)};
}

endpoint make_endpoint(std::string_view text, error_code& ec) {
  return detail::with_error_code(ec, [&] { return make_endpoint(text); });
}

std::string endpoint::to_string() const {
  if (family() == address_family::infiniband) {
    return format_infiniband(infiniband());
  }
  if (family() == address_family::ipv6) {
    return fmt::format("[{}]:{}", address().to_string(), port());
  }
  // Every ending of a connection is described by this, so it avoids the `sprintf` in `inet_ntop`.
  const auto bytes = address().to_v4().to_bytes();
  return fmt::format(FMT_COMPILE("{}.{}.{}.{}:{}"), bytes[0], bytes[1], bytes[2], bytes[3], port());
}

std::ostream& operator<<(std::ostream& out, const endpoint& value) {
  return out << value.to_string();
}

}  // namespace rdmasio
