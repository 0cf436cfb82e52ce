#include "background_notes.hpp"

#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <system_error>

#include "output.hpp"
#include "stop_signals.hpp"

namespace rdmasio::command {
namespace {

constexpr std::size_t most_waiting = std::size_t{64} * 1024;

struct note_queue {
  note_queue() { waiting.reserve(most_waiting); }

  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  std::size_t dropped = 0;
  bool is_open = false;
  bool has_writer = false;
};

/// Never destroyed, because the writer may be blocked when the process ends.
note_queue& queue() {
  static note_queue& only = *new note_queue;
  return only;
}

void write_notes() {
  note_queue& notes = queue();
  std::unique_lock lock(notes.mutex);
  for (;;) {
    notes.changed.wait(
        lock, [&notes] { return !notes.waiting.empty() || notes.dropped != 0 || !notes.is_open; });
    std::string text = notes.waiting;
    notes.waiting.clear();
    if (const std::size_t count = std::exchange(notes.dropped, 0)) {
      text += fmt::format("rdmasio: {} notes were dropped while standard error was full\n", count);
    }
    if (text.empty()) break;
    lock.unlock();
    write_fully(STDERR_FILENO, text);
    lock.lock();
  }
  notes.has_writer = false;
  notes.changed.notify_all();
}

}  // namespace

background_notes::background_notes() {
  note_queue& notes = queue();
  try {
    const std::scoped_lock lock(notes.mutex);
    start_thread("write notes", write_notes).detach();
    notes.is_open = notes.has_writer = true;
  } catch (const std::system_error& failure) {
    note("{}; connections will wait while standard error is full", failure.what());
  }
}

background_notes::~background_notes() {
  note_queue& notes = queue();
  std::unique_lock lock(notes.mutex);
  notes.is_open = false;
  notes.changed.notify_all();
  while (notes.has_writer && !is_stop_overdue()) {
    notes.changed.wait_for(lock, std::chrono::milliseconds(100));
  }
}

bool background_notes::take(std::string_view text) noexcept {
  note_queue& notes = queue();
  const std::scoped_lock lock(notes.mutex);
  if (!notes.has_writer) return false;
  if (notes.dropped == 0 && notes.waiting.size() + text.size() <= most_waiting) {
    notes.waiting += text;
  } else {
    ++notes.dropped;
  }
  notes.changed.notify_all();
  return true;
}

}  // namespace rdmasio::command
