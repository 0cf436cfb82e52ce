#pragma once

#include <rdmasio/memory_slice.hpp>
#include <rdmasio/remote_buffer.hpp>

namespace rdmasio {

/// One transfer of a batch: all of `local`, to or from the start of `remote`.
struct piece {
  memory_slice local;
  remote_buffer remote;
};

}  // namespace rdmasio
