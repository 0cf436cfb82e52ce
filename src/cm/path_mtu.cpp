#include "cm/path_mtu.hpp"

#include <charconv>
#include <string_view>

#include "core/failure.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view before_path_mtu = "rdmasio refuses path MTU ";
constexpr std::string_view before_port_mtu = " on a port with MTU ";

/// Consumes `prefix` and then a number from the front of `text`.
bool take_number_after(std::string_view& text, std::string_view prefix, unsigned& number) {
  if (!text.starts_with(prefix)) {
    return false;
  }
  const char* const end = text.data() + text.size();
  const auto [rest, failure] = std::from_chars(text.data() + prefix.size(), end, number);
  text = {rest, end};
  return failure == std::errc();
}

}  // namespace

std::string mtu_mismatch::encode() const {
  return fmt::format("{}{}{}{}", before_path_mtu, path_bytes, before_port_mtu, port_bytes);
}

std::optional<mtu_mismatch> mtu_mismatch::decode(asio::const_buffer rejection_data) {
  std::string_view text(static_cast<const char*>(rejection_data.data()), rejection_data.size());
  mtu_mismatch found;
  const bool is_one = take_number_after(text, before_path_mtu, found.path_bytes) &&
                      take_number_after(text, before_port_mtu, found.port_bytes);
  return is_one ? std::optional(found) : std::nullopt;
}

std::string mtu_mismatch::message() const {
  return fmt::format(
      "the client's RDMA MTU is {} and the server's only {}; give their interfaces the same MTU",
      path_bytes, port_bytes);
}

}  // namespace rdmasio::detail
