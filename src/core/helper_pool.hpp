#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace rdmasio::detail {

/// The most jobs with one concurrency key that run at once.
inline constexpr std::size_t most_jobs_per_key = 4;

/// The key of a job that waits for no other, because it may wait for a peer without limit.
inline constexpr const char* unshared_key = "";

/// Runs a job that may block on a helper thread. It waits only for jobs with the same key, so those
/// that are stuck delay no others, however many they are. Threads start on demand and end when
/// idle. Nothing ever joins them: a job owns all that it uses.
void run_on_helper(std::string concurrency_key, std::function<void()> job);

/// From now on each job gets a new thread, which has the credentials of the one that asks for it.
/// Threads that existed when the process changed its user each have their own.
void stop_reusing_helpers() noexcept;

/// Whether every job has finished. A test that waits for this sees the same order in each run.
bool helpers_are_idle();

}  // namespace rdmasio::detail
