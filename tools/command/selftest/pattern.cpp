#include "selftest/pattern.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "selftest/side.hpp"

namespace rdmasio::command::selftest {
namespace {

std::string make_period() {
  constexpr std::size_t prime = 8209;
  std::minstd_rand generator;  // NOLINT(bugprone-random-generator-seed): both sides need the same
  std::string bytes(prime, '\0');
  for (char& each : bytes) each = static_cast<char>(1 + (generator() % 255));
  return bytes;
}

}  // namespace

std::string pattern(std::size_t size, std::size_t seed) {
  static const std::string period = make_period();
  std::string bytes = period.substr(seed * 997 % period.size(), size);
  while (bytes.size() < size) bytes.append(period, 0, size - bytes.size());
  return bytes;
}

void expect_bytes(asio::const_buffer actual, std::string_view expected) {
  const std::string_view found = text_of(actual);
  expect(found.size() == expected.size(), "{} bytes came instead of {}", found.size(),
         expected.size());
  if (found == expected) return;
  const auto [wrong, right] = std::ranges::mismatch(found, expected);
  expect(false, "byte {} of {} is {:#04x} instead of {:#04x}", wrong - found.begin(), found.size(),
         static_cast<unsigned char>(*wrong), static_cast<unsigned char>(*right));
}

std::vector<std::size_t> sizes_across(std::size_t all_up_to,
                                      std::initializer_list<std::size_t> thresholds) {
  std::vector<std::size_t> sizes(all_up_to + 1);
  std::iota(sizes.begin(), sizes.end(), 0);
  for (const std::size_t each : thresholds) sizes.insert(sizes.end(), {each - 1, each, each + 1});
  sizes.push_back((std::size_t{1} << 20U) + 1);
  return sizes;
}

std::vector<std::size_t> verbs_sizes() {
  return sizes_across(max_unregistered_size + 1, {512, 1024, 2048, 4096, 65'536});
}

}  // namespace rdmasio::command::selftest
