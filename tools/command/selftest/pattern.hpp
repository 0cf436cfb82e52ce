// The bytes that checks send.
#pragma once

#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace rdmasio::command::selftest {

/// Pseudo-random bytes that are never zero. They differ by `seed`, and repeat with a prime period,
/// so that bytes which are stale, or are out of place by a power of two, do not match.
std::string pattern(std::size_t size, std::size_t seed);

/// Fails the check, with the first difference, unless the bytes are the same.
void expect_bytes(boost::asio::const_buffer actual, std::string_view expected);

/// Every size up to `all_up_to`, then one byte either side of each threshold and the threshold
/// itself, and last one byte above 1 MiB.
std::vector<std::size_t> sizes_across(std::size_t all_up_to,
                                      std::initializer_list<std::size_t> thresholds);

/// The sizes for plain verbs: every inline limit, and each MTU.
std::vector<std::size_t> verbs_sizes();

}  // namespace rdmasio::command::selftest
