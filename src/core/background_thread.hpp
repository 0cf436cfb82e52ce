// The one thread of the process that drives engines whose contexts stand still.
#pragma once

#include <chrono>

namespace rdmasio::detail {

inline constexpr std::chrono::milliseconds background_tick{10};

/// Makes the thread visit every active engine within a tick, and starts it if need be. Throws if
/// that fails.
void start_background_ticks();

/// The same if the thread is running. It ends when it finds no engine that wants it.
void notify_background_thread() noexcept;

/// If the thread exists, a new one takes its place, with the credentials of the caller.
void replace_background_thread() noexcept;

}  // namespace rdmasio::detail
