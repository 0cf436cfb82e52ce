// Random calls among cancellations, restarts of the server, event orders and failures. Reconnecting
// goes by the clock, so a run in which a connection ends may not replay exactly.
#include <iostream>
#include <random>

#include "chaos/runs.hpp"
#include "rpc/storm.hpp"
#include "verbs/growth_budget.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t lanes = 6;

class run_of_calls {
 public:
  run_of_calls(unsigned seed, bool is_told) : dice_(seed), is_told_(is_told), temper_(seed % 3) {
    configure(io_.get_executor(), {.waiting = wait_mode::event, .background_progress = false});
    add_server(at(device_.address));
    // With a temper, the client may find no server for good.
    client_ = std::make_unique<rpc::client>(
        io_, address_ = servers_.back().local_addresses(),
        rpc::client_options{.unreachable_timeout = temper_ == 0 ? 1h : 20ms,
                            .connect_timeout = 1h,
                            .first_backoff = 1ms,
                            .longest_backoff = 1ms});
    while (wait_for(io_, client_->async_connect())) {
    }
    load_ = std::make_unique<storm>(
        *client_, runs_, storm_options{seed, lanes, 30, client_->domain(), /*has_timers=*/false});
  }

  /// Returns how many calls succeeded.
  std::size_t play() {
    const auto work = asio::make_work_guard(io_);
    io_.restart();
    for (std::size_t left = 30 + roll(200); left != 0; --left) {
      step();
      for (std::size_t handlers = roll(4); handlers != 0; --handlers) {
        wait_for_helpers();
        io_.poll_one();
      }
    }
    fabric::release_data_path();
    load_->wind_down();
    run_until(io_, [this] { return load_->is_over(); });
    client_.reset();
    for (rpc::server& each : servers_) {
      each.stop(temper_ == 0 ? 1h : 0h);
      BOOST_TEST(is(wait_for(io_, each.async_wait()), {}));
    }
    load_->check(temper_ != 0);
    return load_->count({});
  }

 private:
  struct move {
    std::string_view name;
    unsigned weight;
    unsigned temper;  ///< Above 0, it may end the connection.
    std::function<void()> make;
  };

  std::size_t roll(std::size_t sides) { return dice_() % sides; }

  void add_server(const address_list& where) {
    servers_.emplace_back(io_, where, storm_service(runs_, false),
                          rpc::server_options{.max_calls_per_client = 1 + roll(2 * lanes)});
  }

  void restart(std::chrono::hours grace) {
    servers_.back().stop(grace);
    io_.poll();
    failure_of([this] { add_server(address_); });
  }

  std::vector<move> moves() {
    using enum asio::cancellation_type;
    return {
        {"go on", 100, 0, [] {}},
        {"cancel", 30, 0, [this] { load_->cancel(roll(lanes), terminal); }},
        {"cancel gently", 10, 0, [this] { load_->cancel(roll(lanes), total); }},
        {"drive in the background", 40, 0, [this] { step_in_background(io_); }},
        {"recall growth", 3, 0, [] { detail::note_refused_lock(SIZE_MAX); }},
        {"hold the data path", 8, 1, fabric::hold_data_path},
        {"release the data path", 24, 1, fabric::release_data_path},
        {"restart gracefully", 2, 1, [this] { restart(1h); }},
        {"restart abruptly", 2, 1, [this] { restart(0h); }},
        {"fail a request", 2, 2, [] { fabric::fail_next_request(IBV_WC_RETRY_EXC_ERR); }},
        {"fail a call", 6, 2, [this] { fabric::fail_nth_call(1 + roll(30)); }},
        {"limit memory", 1, 2, [this] { fabric::limit_locked_memory(roll(1 << 23)); }},
        {"remove the device", 1, 2, [this] { remove_device(); }},
    };
  }

  void remove_device() {
    if (!std::exchange(is_removed_, true)) {
      fabric::remove_device(device_.name);
    }
  }

  void step() {
    const move* chosen = nullptr;
    while (chosen == nullptr || chosen->temper > temper_ || roll(100) >= chosen->weight) {
      chosen = &moves_.at(roll(moves_.size()));
    }
    if (is_told_) {
      std::cout << chosen->name << std::endl;  // NOLINT(performance-avoid-endl): the step may crash
    }
    chosen->make();
  }

  std::mt19937 dice_;
  bool is_told_;
  unsigned temper_;
  simulated_device device_ = all_devices.at(roll(all_devices.size()));
  std::vector<move> moves_ = moves();
  std::array<std::atomic<std::uint8_t>, 300> runs_{};
  asio::io_context io_{1};
  std::deque<rpc::server> servers_;
  address_list address_;
  std::unique_ptr<rpc::client> client_;
  std::unique_ptr<storm> load_;
  bool is_removed_ = false;
};

BOOST_AUTO_TEST_CASE(calls_end_once_and_honestly_in_chaos) {
  std::size_t successes = 0;
  const unsigned runs = for_each_seed("0-149", [&](unsigned seed, bool is_told) {
    successes += run_of_calls(seed, is_told).play();
  });
  BOOST_TEST(successes >= lanes * (runs - 1), "too few calls succeeded to show anything");
}

}  // namespace
}  // namespace rdmasio::test
