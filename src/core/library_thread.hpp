#pragma once

#include <functional>

namespace rdmasio::detail {

/// Starts a detached thread that takes none of the application's signals, and may run on all the
/// processors of the main thread. `name` is a literal of up to 15 characters. Throws, naming the
/// limit, if it cannot.
void start_library_thread(const char* name, std::function<void()> body);

}  // namespace rdmasio::detail
