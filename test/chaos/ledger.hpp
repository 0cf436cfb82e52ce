// What one direction of a connection was given and has yielded, and the rules between the two.
#pragma once

#include <deque>
#include <optional>

#include "support/test.hpp"

namespace rdmasio::test {

class ledger {
 public:
  struct gift {
    std::string bytes;  ///< Once it has succeeded, those that were taken.
    std::optional<error_code> outcome{};
  };

  /// Without `keeps_messages`, only the order of bytes counts.
  explicit ledger(bool keeps_messages) : keeps_messages_(keeps_messages) {}

  gift& give(std::string bytes) { return given_.emplace_back(std::move(bytes)); }
  void take(std::string bytes) { taken_.push_back(std::move(bytes)); }

  [[nodiscard]] std::size_t pieces_taken() const { return taken_.size(); }
  [[nodiscard]] std::size_t under_way() const { return given_.size() - taken_.size(); }

  /// Nothing was invented, changed, reordered or skipped. With `is_whole`, nothing is missing.
  void check(bool is_whole) const;

 private:
  void check_bytes(bool is_whole) const;
  void check_messages(bool is_whole) const;

  bool keeps_messages_;
  std::deque<gift> given_;
  std::vector<std::string> taken_;
};

}  // namespace rdmasio::test
