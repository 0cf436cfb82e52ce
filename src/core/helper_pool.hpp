#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace rdmasio::detail {

/// Threads at most, for the whole process.
inline constexpr std::size_t most_helper_threads = 64;

/// The most jobs with one concurrency key that run at once, so that a stuck peer cannot take every
/// thread.
inline constexpr std::size_t most_jobs_per_key = 4;

/// Runs a job that may block on a helper thread. Threads start on demand and end when idle. Nothing
/// ever joins them: a job owns all that it uses.
void run_on_helper(std::string concurrency_key, std::function<void()> job);

/// Whether every job has finished. A test that waits for this sees the same order in each run.
bool helpers_are_idle();

}  // namespace rdmasio::detail
