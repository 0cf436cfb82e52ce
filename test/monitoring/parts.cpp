// The parts of counting that need no connection.
#include <numeric>
#include <queue>

#include "rpc/method_meter.hpp"
#include "support/test.hpp"

namespace rdmasio::test {
namespace {

using detail::calls::method_meter;
using histogram = rpc::latency_histogram;
using duration = method_meter::clock::duration;

/// Calls that arrive by a clock of its own, and overlap.
class call_source {
 public:
  /// Returns how many were timed.
  std::size_t run(std::size_t calls, duration gap,
                  const std::function<duration(std::size_t)>& latency_of) {
    std::size_t timed = 0;
    for (std::size_t i = 0; i < calls; ++i) {
      end_until(now_ += gap);
      const bool is_timed = meter_.begin(0);
      if (is_timed) {
        meter_.begin_timed(method_meter::clock::time_point(now_));
        ++timed;
      }
      running_.emplace(now_ + latency_of(i), is_timed, latency_of(i));
    }
    end_until(duration::max());
    return timed;
  }

  rpc::method_counters read() {
    rpc::method_counters all;
    meter_.add_to(all);
    return all;
  }

 private:
  using call = std::tuple<duration, bool, duration>;

  void end_until(duration limit) {
    for (; !running_.empty() && std::get<0>(running_.top()) <= limit; running_.pop()) {
      const auto& [end, is_timed, latency] = running_.top();
      is_timed ? meter_.end_timed(latency) : meter_.end();
    }
  }

  method_meter meter_;
  duration now_ = 1h;
  std::priority_queue<call, std::vector<call>, std::greater<>> running_;
};

duration quick(std::size_t /*call*/) { return 3us; }

}  // namespace

BOOST_AUTO_TEST_SUITE(method_meters)

BOOST_AUTO_TEST_CASE(a_time_goes_into_the_first_bucket_that_holds_it) {
  for (std::size_t bucket = 0; bucket + 1 < histogram::size; ++bucket) {
    call_source source;
    const duration bound = histogram::bound(bucket);
    source.run(2, 1h, [&](std::size_t i) { return bound + duration(i); });
    const histogram times = source.read().latency;
    BOOST_TEST(times.counts.at(bucket) == 1U);
    BOOST_TEST(times.counts.at(bucket + 1) == 1U);
  }
  call_source source;
  source.run(2, 1h, [](std::size_t i) { return i * 1000h; });
  BOOST_TEST(source.read().latency.counts.front() == 1U);
  BOOST_TEST(source.read().latency.counts.back() == 1U);
}

BOOST_AUTO_TEST_CASE(the_share_that_is_timed_follows_the_rate) {
  call_source source;
  BOOST_TEST(source.run(1000, 10us, quick) == 1000U);
  const auto timed = [&](std::size_t calls, duration gap) {
    source.run(2000, gap, quick);
    return static_cast<double>(source.run(calls, gap, quick));
  };
  BOOST_TEST(timed(640'000, 10us) == 10'000.0, boost::test_tools::tolerance(0.05));
  BOOST_TEST(timed(100'000, 1ms) == 5'000.0, boost::test_tools::tolerance(0.05));
  BOOST_TEST(timed(5000, 20ms) == 5000.0, boost::test_tools::tolerance(0.001));
  const rpc::method_counters all = source.read();
  BOOST_TEST(all.calls == 752'000U);
  BOOST_TEST(all.latency.counts.at(2) == all.calls);
}

BOOST_AUTO_TEST_CASE(slow_calls_keep_their_share_even_if_they_are_regular) {
  call_source source;
  source.run(2'000'000, 10us, [](std::size_t i) { return i % 64 == 0 ? duration(8ms) : 3us; });
  const histogram times = source.read().latency;
  BOOST_TEST(static_cast<double>(times.counts.at(13)) == 2'000'000.0 / 64,
             boost::test_tools::tolerance(0.2));
  BOOST_TEST(times.counts.at(2) + times.counts.at(13) == 2'000'000U);
}

BOOST_AUTO_TEST_CASE(after_a_busy_time_a_reading_has_every_call_timed_again) {
  call_source source;
  source.run(50'000, 10us, quick);
  std::ignore = source.read();
  BOOST_TEST(source.run(20, 1min, quick) == 20U);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(errors_have_the_names_of_their_enumerators) {
  BOOST_TEST(error_name(error::rejected) == "rejected");
  BOOST_TEST(error_name(error::protocol_error) == "protocol_error");
  BOOST_TEST(error_name(rpc::error::outcome_unknown) == "outcome_unknown");
  BOOST_TEST(error_name(asio::error::eof) == "eof");
  BOOST_TEST(error_name(asio::error::timed_out) == "timed_out");
  BOOST_TEST(error_name(asio::error::host_not_found) == "host_not_found");
  BOOST_TEST(error_name(asio::error::try_again) == "try_again");
  BOOST_TEST(error_name(rpc::application_error(404)) == "rdmasio.rpc.application:404");
  BOOST_TEST(error_name({ENOSPC, boost::system::system_category()}) == "system:28");
  BOOST_TEST(error_name({999, error_category()}) == "rdmasio:999");
}

}  // namespace rdmasio::test
