#pragma once

#include <string_view>

namespace rdmasio::command {

/// While this exists, a thread writes the notes, so that connections never wait for standard error.
/// If more than 64 KiB of them wait, further ones are only counted. There is one at a time.
class background_notes {
 public:
  background_notes();
  background_notes(const background_notes&) = delete;
  background_notes& operator=(const background_notes&) = delete;

  /// Waits until all are written, or a stop is overdue.
  ~background_notes();

  /// Returns false if there is no such thread.
  static bool take(std::string_view text) noexcept;
};

}  // namespace rdmasio::command
