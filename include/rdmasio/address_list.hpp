#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <rdmasio/endpoint.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rdmasio {

enum class scheme : std::uint8_t { rdma, tcp };

std::string_view to_string(scheme value) noexcept;
std::ostream& operator<<(std::ostream& out, scheme value);

/// Addresses in order of preference, such as `rdma://host:7471,tcp://host:7470`.
class address_list {
 public:
  struct entry {
    rdmasio::scheme scheme = scheme::rdma;
    std::string where{};  ///< `host:service`, as `resolver` takes it.

    [[nodiscard]] std::string to_string() const;
    friend bool operator==(const entry&, const entry&) = default;
  };

  address_list() = default;

  /// Each address is a host name or all that `make_endpoint` takes, with a port or a service name.
  /// No scheme means `rdma://`. Nothing is looked up yet. Throws `malformed_address`.
  template <std::convertible_to<std::string_view> Text>
  address_list(const Text& text) : entries_(parse(text)) {}

  address_list(const endpoint& only, scheme over = scheme::rdma);
  address_list(const std::vector<endpoint>& endpoints);
  explicit address_list(std::vector<entry> entries) noexcept : entries_(std::move(entries)) {}

  [[nodiscard]] auto begin() const noexcept { return entries_.begin(); }
  [[nodiscard]] auto end() const noexcept { return entries_.end(); }
  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
  [[nodiscard]] const entry& operator[](std::size_t index) const { return entries_[index]; }

  /// Text that parses back into this list.
  [[nodiscard]] std::string to_string() const;

 private:
  static std::vector<entry> parse(std::string_view text);

  std::vector<entry> entries_;
};

std::ostream& operator<<(std::ostream& out, const address_list& value);

}  // namespace rdmasio
