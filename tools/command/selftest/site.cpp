#include "selftest/site.hpp"

#include <rdmasio/cm_id.hpp>

namespace rdmasio::command::selftest {

device_port::device_port(const executor_argument& executor, const endpoint& local) {
  cm_id probe(executor);
  probe.bind(local);
  device = probe.device();
  number = probe.addresses().port;
  address = probe.local_endpoint();
  address.port(0);
}

}  // namespace rdmasio::command::selftest
