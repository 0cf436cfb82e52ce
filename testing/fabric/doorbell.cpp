#include "fabric/doorbell.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>

namespace rdmasio::fabric {

doorbell::doorbell() : fd_(eventfd(0, EFD_CLOEXEC)) {}

void doorbell::ring() { rung_ = eventfd_write(fd_, 1) == 0; }

void doorbell::clear() {
  eventfd_t rings = 0;
  if (std::exchange(rung_, false)) eventfd_read(fd_, &rings);
}

bool doorbell::close() { return fd_ < 0 || ::close(std::exchange(fd_, -1)) == 0; }

}  // namespace rdmasio::fabric
