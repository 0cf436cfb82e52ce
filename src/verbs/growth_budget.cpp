#include "verbs/growth_budget.hpp"

#include <algorithm>
#include <chrono>
#include <limits>
#include <mutex>
#include <vector>

#include "core/active_engines.hpp"
#include "core/helper_pool.hpp"
#include "core/process_wide.hpp"
#include "verbs/locked_memory_limit.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::size_t most_growth = std::size_t{256} << 20U;
constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

/// How long a limit that a refusal has shown is believed. The user may raise it meanwhile.
constexpr std::chrono::seconds refusal_lifetime{10};

struct memory_account {
  /// Growth leaves the last quarter of the limit to connections and to the application.
  [[nodiscard]] std::size_t high_water() const noexcept { return limit / 4 * 3; }

  std::mutex mutex;
  std::size_t locked = 0;
  std::size_t grown = 0;
  std::size_t limit = no_limit;  // As of the last growth.
  std::size_t refused_at = no_limit;
  std::chrono::steady_clock::time_point refusal_expiry;
  bool is_recall_queued = false;
};

memory_account& account() { return renewed_by_fork<memory_account>(); }

void recall_from_every_engine() {
  {
    const std::scoped_lock held(account().mutex);
    account().is_recall_queued = false;
  }
  std::vector<std::shared_ptr<io_engine>> engines;
  copy_active_engines(engines);
  for (const std::shared_ptr<io_engine>& engine : engines) {
    const auto held = engine->lock();
    engine->run_in_background([&engine] {
      for (growth_holder& each : engine->service<growth_holders>()) {
        each.recall();
      }
    });
  }
}

/// A helper does it, because the caller may hold the lock of one engine. Needs the account's lock.
void begin_recall(memory_account& books) noexcept {
  if (books.grown != 0 && !books.is_recall_queued) {
    books.is_recall_queued =
        !attempt([] {
           run_on_helper("recall growth", [] { attempt(recall_from_every_engine); });
         }).code;
  }
}

/// A forked child starts with an empty account, and may release what its parent had counted.
void subtract(std::size_t& total, std::size_t size) noexcept { total -= std::min(total, size); }

}  // namespace

locked_bytes::locked_bytes(std::size_t size, bool is_growth) noexcept : size_(size) {
  memory_account& books = account();
  const std::scoped_lock held(books.mutex);
  books.locked += size;
  if (!is_growth && books.locked > books.high_water()) {
    begin_recall(books);
  }
}

locked_bytes::~locked_bytes() {
  memory_account& books = account();
  const std::scoped_lock held(books.mutex);
  subtract(books.locked, size_);
  if (books.locked == 0) {
    books.refused_at = no_limit;
  }
}

growth_share::growth_share(std::size_t least, std::size_t wanted, reach how_far) {
  const std::size_t stated = locked_memory_limit().value_or(no_limit);
  memory_account& books = account();
  const std::scoped_lock held(books.mutex);
  const bool is_refusal_recent = std::chrono::steady_clock::now() < books.refusal_expiry;
  books.limit = std::min(stated, is_refusal_recent ? books.refused_at : no_limit);
  const std::size_t ceiling =
      how_far == reach::near_limit ? books.limit / 16 * 15 : books.high_water();
  while (wanted >= least && (books.grown + wanted > std::min(books.limit / 4, most_growth) ||
                             books.locked + wanted > ceiling)) {
    wanted /= 2;
  }
  size_ = wanted >= least ? wanted : 0;
  books.grown += size_;
}

growth_share::~growth_share() {
  const std::scoped_lock held(account().mutex);
  subtract(account().grown, size_);
}

void note_refused_lock(std::size_t size) noexcept {
  memory_account& books = account();
  const std::scoped_lock held(books.mutex);
  if (books.locked != 0) {
    books.refused_at = books.locked - 1 + std::min(size, no_limit - books.locked);
    books.refusal_expiry = std::chrono::steady_clock::now() + refusal_lifetime;
  }
  begin_recall(books);
}

std::size_t registered_bytes() noexcept {
  const std::scoped_lock held(account().mutex);
  return account().locked;
}

std::size_t grown_bytes() noexcept {
  const std::scoped_lock held(account().mutex);
  return account().grown;
}

}  // namespace rdmasio::detail
