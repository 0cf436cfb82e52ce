// Carries the diagnosis of a failed operation past a handler signature that has only the code.
#pragma once

#include <rdmasio/diagnostics.hpp>

namespace rdmasio::detail {

/// Makes `cause`, which may be null, this thread's current one while a handler is called.
class cause_scope {
 public:
  explicit cause_scope(const diagnostics* cause) noexcept;
  cause_scope(const cause_scope&) = delete;
  cause_scope& operator=(const cause_scope&) = delete;
  ~cause_scope();

 private:
  const diagnostics* outer_;
};

/// The exception for `code`. It has the current cause, if that is of the same code.
diagnosed_error error_for(const error_code& code);

}  // namespace rdmasio::detail
