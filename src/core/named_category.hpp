#pragma once

#include <boost/system/error_category.hpp>
#include <cstdint>
#include <string>

namespace rdmasio::detail {

// The base's destructor is protected, and this one is never called through it.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wnon-virtual-dtor"
class named_category final : public boost::system::error_category {
 public:
  using describer = std::string (*)(int value);

  constexpr named_category(std::uint64_t id, const char* label, describer describe) noexcept
      : error_category(id), label_(label), describe_(describe) {}

  [[nodiscard]] const char* name() const noexcept override { return label_; }
  [[nodiscard]] std::string message(int value) const override { return describe_(value); }

 private:
  const char* label_;
  describer describe_;
};
#pragma GCC diagnostic pop

}  // namespace rdmasio::detail
