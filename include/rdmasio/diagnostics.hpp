#pragma once

#include <boost/system/system_error.hpp>
#include <iosfwd>
#include <memory>
#include <rdmasio/error.hpp>
#include <string>

namespace rdmasio {

/// What an error code cannot carry. A peer's bytes are in it only as escaped text.
struct diagnostics {
  error_code code{};
  std::string step{};    ///< What was being done, such as "connect to 192.0.2.1:7471".
  std::string device{};  ///< Empty while no device is known.
  std::string detail{};  ///< The figures, and what to change.

  /// All of the above in one line; empty if nothing failed.
  [[nodiscard]] std::string message() const;
};

std::ostream& operator<<(std::ostream& out, const diagnostics& value);

/// What a synchronous call or a `co_await` throws. `what()` is the whole `diagnostics::message()`.
class diagnosed_error : public boost::system::system_error {
 public:
  explicit diagnosed_error(rdmasio::diagnostics cause);

  [[nodiscard]] const rdmasio::diagnostics& diagnostics() const noexcept;
  [[nodiscard]] const char* what() const noexcept override;

 private:
  struct contents;
  std::shared_ptr<const contents> contents_;
};

}  // namespace rdmasio
