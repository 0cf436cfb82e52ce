#include "chaos/ledger.hpp"

#include <numeric>

namespace rdmasio::test {

void ledger::check(bool is_whole) const {
  keeps_messages_ ? check_messages(is_whole) : check_bytes(is_whole);
}

void ledger::check_bytes(bool is_whole) const {
  std::string written;
  for (const gift& each : given_) {
    written += each.outcome == error_code() ? each.bytes : "";
  }
  const std::string read = std::accumulate(taken_.begin(), taken_.end(), std::string());
  BOOST_REQUIRE_MESSAGE(written.starts_with(read), "bytes were invented or changed");
  BOOST_REQUIRE_MESSAGE(!is_whole || read.size() == written.size(), "bytes were lost");
}

/// A send that failed may have arrived or not.
void ledger::check_messages(bool is_whole) const {
  auto next = taken_.begin();
  for (const gift& each : given_) {
    if (next != taken_.end() && *next == each.bytes) {
      ++next;
    } else if (each.outcome == error_code()) {
      BOOST_REQUIRE_MESSAGE(next == taken_.end(), "a message was skipped or changed");
      BOOST_REQUIRE_MESSAGE(!is_whole, "a message of " << each.bytes.size()
                                                       << " bytes was lost, after " << taken_.size()
                                                       << " of " << given_.size());
    }
  }
  BOOST_REQUIRE_MESSAGE(next == taken_.end(), "a message was invented");
}

}  // namespace rdmasio::test
