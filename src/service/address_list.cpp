#include <algorithm>
#include <cctype>
#include <ostream>
#include <rdmasio/address_list.hpp>

#include "core/address_text.hpp"
#include "core/failure.hpp"

namespace rdmasio {
namespace {

using detail::malformed;

constexpr std::string_view spaces = " \t\r\n";
constexpr std::string_view scheme_end = "://";

/// Whitespace is allowed at either end and next to punctuation, but not between two words.
std::string without_spaces(std::string_view text) {
  constexpr std::string_view punctuation = ":/,=";
  std::string kept;
  bool follows_space = false;
  for (const char each : text) {
    if (spaces.find(each) != std::string_view::npos) {
      follows_space = true;
      continue;
    }
    if (follows_space && !kept.empty() && kept.back() != '[' && each != ']' &&
        punctuation.find(kept.back()) == std::string_view::npos &&
        punctuation.find(each) == std::string_view::npos) {
      malformed(text, "a space stands within an address; separate addresses with commas");
    }
    follows_space = false;
    kept += each;
  }
  return kept;
}

/// Commas separate entries, except those of a native InfiniBand address, which each precede a
/// `name=number`.
std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(','));
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
    if (!pieces.empty() && piece.find('=') < piece.find(':')) {
      pieces.back().append(",").append(piece);
    } else if (!piece.empty()) {
      pieces.emplace_back(piece);
    }
  }
  return pieces;
}

scheme parse_scheme(std::string_view name, std::string_view whole) {
  for (const scheme known : {scheme::rdma, scheme::tcp}) {
    if (std::ranges::equal(name, to_string(known),
                           [](unsigned char a, char b) { return std::tolower(a) == b; })) {
      return known;
    }
  }
  malformed(whole, fmt::format("\"{}\" is an unknown scheme; use rdma:// or tcp://", name));
}

void check_host_and_service(std::string_view where, std::string_view whole) {
  if (where.find('/') != std::string_view::npos) {
    malformed(whole, "an address is scheme://host:port, and has no path");
  }
  const auto [host, service] = detail::split_address(where);
  if (service.find_first_not_of("+-0123456789") == std::string_view::npos) {
    detail::parse_port(service, whole);
  }
  if (where.starts_with('[')) {
    make_endpoint(fmt::format("[{}]:0", host));
  }
}

address_list::entry parse_entry(std::string_view text) {
  scheme over = scheme::rdma;
  std::string_view where = text;
  if (const std::size_t end = text.find(scheme_end); end != std::string_view::npos) {
    over = parse_scheme(text.substr(0, end), text);
    where.remove_prefix(end + scheme_end.size());
  }
  if (where.ends_with('/')) {
    where.remove_suffix(1);
  }
  if (!detail::is_infiniband_text(where)) {
    check_host_and_service(where, text);
  } else if (over == scheme::tcp) {
    malformed(text, "TCP cannot use a native InfiniBand address");
  } else {
    make_endpoint(where);
  }
  return {over, std::string(where)};
}

}  // namespace

std::string_view to_string(scheme value) noexcept { return value == scheme::tcp ? "tcp" : "rdma"; }

std::ostream& operator<<(std::ostream& out, scheme value) { return out << to_string(value); }

std::string address_list::entry::to_string() const {
  return fmt::format("{}{}{}", rdmasio::to_string(scheme), scheme_end, where);
}

address_list::address_list(const endpoint& only, scheme over) {
  entries_.push_back({over, only.to_string()});
}

address_list::address_list(const std::vector<endpoint>& endpoints) {
  for (const endpoint& each : endpoints) {
    entries_.push_back({scheme::rdma, each.to_string()});
  }
}

std::vector<address_list::entry> address_list::parse(std::string_view text) {
  std::vector<entry> entries;
  for (const std::string& piece : split_at_commas(without_spaces(text))) {
    entries.push_back(parse_entry(piece));
  }
  if (entries.empty()) {
    malformed(text, "the list of addresses is empty");
  }
  return entries;
}

std::string address_list::to_string() const {
  std::string text;
  for (const entry& each : entries_) {
    text += (text.empty() ? "" : ",") + each.to_string();
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const address_list& value) {
  return out << value.to_string();
}

}  // namespace rdmasio
