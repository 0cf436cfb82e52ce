#pragma once

#include <new>

namespace rdmasio::test {

/// A failed allocation may come out of a call or of the context, and both must be able to go on.
/// Returns whether `call` ended without one.
template <class Call>
bool despite_failure(const Call& call) {
  try {
    call();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace rdmasio::test
