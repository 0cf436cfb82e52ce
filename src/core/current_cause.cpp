#include <rdmasio/detail/current_cause.hpp>
#include <utility>

namespace rdmasio::detail {
namespace {

thread_local constinit const diagnostics* current_cause = nullptr;

}  // namespace

cause_scope::cause_scope(const diagnostics* cause) noexcept
    : outer_(std::exchange(current_cause, cause)) {}

cause_scope::~cause_scope() { current_cause = outer_; }

diagnosed_error error_for(const error_code& code) {
  const bool is_known = current_cause != nullptr && current_cause->code == code;
  return diagnosed_error(is_known ? *current_cause : diagnostics{code});
}

}  // namespace rdmasio::detail
