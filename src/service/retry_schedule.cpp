#include "service/retry_schedule.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

namespace rdmasio::detail {
namespace {

constexpr std::chrono::milliseconds first_retry_pause{250};
constexpr std::chrono::seconds longest_retry_pause{2};
constexpr std::chrono::seconds longest_survey_pause{60};

std::int64_t last_change_of_device_files() {
  struct stat folder{};
  if (::stat("/dev/infiniband", &folder) != 0) {
    return 0;
  }
  return (folder.st_mtim.tv_sec * std::nano::den) + folder.st_mtim.tv_nsec;
}

}  // namespace

void retry_schedule::restart(clock::time_point now) noexcept {
  started_ = now;
  next_try_ = next_survey_ = now + first_retry_pause;
  device_files_changed_ = last_change_of_device_files();
}

bool retry_schedule::begin_try(clock::time_point now) noexcept {
  const std::int64_t changed = last_change_of_device_files();
  if (std::exchange(device_files_changed_, changed) != changed) {
    started_ = next_survey_ = now;
  }
  const clock::duration waited = now - started_;
  next_try_ =
      now + std::clamp<clock::duration>(waited / 16, first_retry_pause, longest_retry_pause);
  if (now < next_survey_) {
    return false;
  }
  next_survey_ = now + std::min<clock::duration>(waited, longest_survey_pause);
  return true;
}

}  // namespace rdmasio::detail
