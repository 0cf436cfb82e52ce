#include <rdmasio/device.hpp>
#include <sstream>

#include "fabric/fabric.hpp"
#include "support/backend.hpp"

namespace rdmasio::test::backend {

bool is_simulated() { return true; }

void begin_test() { fabric::mark_loop_thread(); }

std::string leftovers() {
  std::ostringstream text;
  if (const auto live = fabric::live_objects(); live != fabric::object_counts()) {
    text << live;
  }
  return text.str();
}

std::string end_test() {
  fabric::reset();
  devices();  // Lets the library see the devices that have come back.
  std::string text;
  for (const std::string& violation : fabric::violations()) {
    text += violation + "\n";
  }
  return text;
}

}  // namespace rdmasio::test::backend
