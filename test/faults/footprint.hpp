// What this process holds.
#pragma once

#include <cstddef>
#include <string>

namespace rdmasio::test {

std::size_t open_descriptors();
std::size_t locked_bytes();
std::size_t heap_bytes();

/// What `rdma resource show` says of the whole guest.
std::string kernel_resources();

}  // namespace rdmasio::test
