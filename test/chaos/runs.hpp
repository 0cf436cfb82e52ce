// What every kind of chaos run needs.
//
// RDMASIO_CHAOS_SEEDS=FIRST-LAST chooses the runs; one number replays a run, and tells its steps.
#pragma once

#include <cstdlib>
#include <thread>

#include "core/helper_pool.hpp"
#include "core/io_engine.hpp"
#include "simulated/scenes.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {

inline constexpr std::array all_devices{roce0,   roce1,      iwarp0,      ib0,   mlx5_without_ece,
                                        bnxt_re, irdma_roce, irdma_iwarp, cxgb4, hns,
                                        erdma,   mana};

inline void wait_for_helpers() {
  while (!detail::helpers_are_idle()) {
    std::this_thread::sleep_for(20us);
  }
}

/// One step of the background thread, made here so that a seed replays.
inline void step_in_background(asio::io_context& io) {
  wait_for_helpers();
  const auto engine = detail::io_engine::of(io.get_executor());
  const auto held = engine->lock();
  engine->drive();
}

/// Returns how many runs there were.
inline unsigned for_each_seed(const char* by_default,
                              const std::function<void(unsigned seed, bool is_told)>& play) {
  const char* const setting = std::getenv("RDMASIO_CHAOS_SEEDS");
  const std::string seeds = setting != nullptr ? setting : by_default;
  const auto first = static_cast<unsigned>(std::stoul(seeds));
  const auto last = static_cast<unsigned>(std::stoul(seeds.substr(seeds.find('-') + 1)));
  for (unsigned seed = first; seed <= last; ++seed) {
    BOOST_TEST_CONTEXT("RDMASIO_CHAOS_SEEDS=" << seed) {
      restart_watchdog();
      const clean_slate no_leak;
      play(seed, first == last);
    }
  }
  return last - first + 1;
}

}  // namespace rdmasio::test
