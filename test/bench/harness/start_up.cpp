#include "harness/start_up.hpp"

#include <chrono>
#include <iostream>
#include <thread>

namespace rdmasio::bench {

void announce_listening() { std::cout << "listening\n" << std::flush; }

void let_accept_finish() {
  constexpr std::chrono::milliseconds pause{150};
  std::this_thread::sleep_for(pause);
}

}  // namespace rdmasio::bench
