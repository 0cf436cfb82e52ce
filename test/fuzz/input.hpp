// What the fuzz targets share. Each aborts if a rule does not hold.
#pragma once

#include <algorithm>
#include <boost/asio/buffer.hpp>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <rdmasio/diagnostics.hpp>
#include <span>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace rdmasio::fuzz {

inline void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

/// Runs `parse`, which may fail with `expected` and in no other way.
template <class Parse>
void allowing(error expected, Parse parse) {
  try {
    parse();
  } catch (const diagnosed_error& failure) {
    require(failure.code() == expected);
  }
}

/// Hands out the fuzzer's bytes, then zeros.
class input {
 public:
  input(const std::uint8_t* data, std::size_t size) : left_(data, size) {}

  [[nodiscard]] bool is_spent() const { return left_.size() == 0; }

  boost::asio::const_buffer bytes(std::size_t most) {
    const boost::asio::const_buffer taken = boost::asio::buffer(left_, most);
    left_ += most;
    return taken;
  }

  template <class Value>
  Value next() {
    Value value{};
    boost::asio::buffer_copy(boost::asio::buffer(&value, sizeof value), bytes(sizeof value));
    return value;
  }

 private:
  boost::asio::const_buffer left_;
};

}  // namespace rdmasio::fuzz
