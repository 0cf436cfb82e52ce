#pragma once

#include <boost/system/error_category.hpp>
#include <cstdint>
#include <string>

namespace rdmasio::detail {

/// The words for one value of a category. Either may be null.
struct error_words {
  const char* name = nullptr;
  const char* message = nullptr;
};

// The base's destructor is protected, and this one is never called through it.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wnon-virtual-dtor"
class named_category final : public boost::system::error_category {
 public:
  using describer = error_words (*)(int value);

  /// A value without a message gets `unknown` and its number.
  constexpr named_category(std::uint64_t id, const char* label, describer describe,
                           const char* unknown) noexcept
      : error_category(id), label_(label), describe_(describe), unknown_(unknown) {}

  [[nodiscard]] const char* name() const noexcept override { return label_; }
  [[nodiscard]] const char* name_of(int value) const noexcept { return describe_(value).name; }
  [[nodiscard]] std::string message(int value) const override {
    const char* const known = describe_(value).message;
    return known != nullptr ? known : unknown_ + (' ' + std::to_string(value));
  }

 private:
  const char* label_;
  describer describe_;
  const char* unknown_;
};
#pragma GCC diagnostic pop

}  // namespace rdmasio::detail
