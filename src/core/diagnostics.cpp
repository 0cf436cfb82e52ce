#include <ostream>
#include <rdmasio/diagnostics.hpp>
#include <utility>

namespace rdmasio {

std::string diagnostics::message() const {
  if (!code) {
    return {};
  }
  std::string text = step;
  if (!device.empty()) {
    text += (text.empty() ? "on " : " on ") + device;
  }
  if (!text.empty()) {
    text += ": ";
  }
  text += code.message();
  if (!detail.empty()) {
    text += " (" + detail + ")";
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const diagnostics& value) {
  return out << value.message();
}

struct diagnosed_error::contents {
  std::string text;
  rdmasio::diagnostics cause;
};

diagnosed_error::diagnosed_error(rdmasio::diagnostics cause)
    : system_error(cause.code),
      contents_(std::make_shared<contents>(contents{cause.message(), std::move(cause)})) {}

const diagnostics& diagnosed_error::diagnostics() const noexcept { return contents_->cause; }

const char* diagnosed_error::what() const noexcept { return contents_->text.c_str(); }

}  // namespace rdmasio
