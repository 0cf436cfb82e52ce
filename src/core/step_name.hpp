#pragma once

#include <optional>
#include <rdmasio/endpoint.hpp>
#include <string>

#include "core/failure.hpp"

namespace rdmasio::detail {

/// What is being done, and with whom. It is formatted only on demand, as a
/// handshake has a dozen steps and they rarely fail.
class step_name {
 public:
  /// `action` is a literal.
  step_name(const char* action = "") noexcept : action_(action) {}
  step_name(const char* action, const endpoint& peer) noexcept : action_(action), peer_(peer) {}

  [[nodiscard]] std::string text() const {
    return peer_ ? fmt::format("{} {}", action_, peer_->to_string()) : action_;
  }

 private:
  const char* action_;
  std::optional<endpoint> peer_;
};

}  // namespace rdmasio::detail
