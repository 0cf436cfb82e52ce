// The kernel takes a `write` to a file in /dev/infiniband only from threads with the very
// credentials that opened it. Any change of user, groups or capabilities makes new ones, for each
// thread separately.
#pragma once

#include <rdmasio/diagnostics.hpp>
#include <string>
#include <string_view>

namespace rdmasio::detail {

bool refuses_this_thread(int descriptor) noexcept;

/// `effect` says what was lost.
diagnostics explain_credentials(std::string step, std::string_view effect);

/// What the work of a `blocking_call` throws before it has done anything, if the kernel will refuse
/// its thread. The work is then tried once more, on a new thread that the engine's driver starts.
struct wrong_credentials : diagnosed_error {
  using diagnosed_error::diagnosed_error;
};

/// Throws that if `descriptor` refuses this thread.
void require_credentials_for(int descriptor);

}  // namespace rdmasio::detail
