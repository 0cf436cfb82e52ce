#include "memory/buffer_supply.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <utility>

#include "verbs/domain_state.hpp"
#include "verbs/internals.hpp"
#include "verbs/locked_memory.hpp"

namespace rdmasio::detail {
namespace {

// Chunk sizes in bytes. Between these limits, each new chunk doubles the pool.
constexpr std::size_t smallest_chunk = 64 << 10U;
constexpr std::size_t largest_chunk = 64 << 20U;

constexpr std::size_t largest_synchronous_chunk = 256 << 10U;

/// Without this pause, a pool that is short of memory would ask the kernel again at every acquire.
constexpr std::chrono::milliseconds pause_after_shortage{100};

struct chunk_request {
  /// Halves the number of buffers while memory is short. Adds buffers to fill the last huge page,
  /// up to `max_buffers`.
  [[nodiscard]] memory_region allocate() const {
    const page_kind pages = options.huge_pages ? page_kind::huge : page_kind::normal;
    for (std::size_t asked = buffers;; asked /= 2) {
      const std::size_t count =
          std::min(in_whole_pages(asked * stride, pages) / stride, max_buffers);
      try {
        return domain.allocate(count * stride, options);
      } catch (const diagnosed_error& failure) {
        if (asked == 1 || !is_shortage(failure.code())) {
          throw;
        }
      }
    }
  }

  protection_domain domain;
  memory_options options;
  std::size_t stride;
  std::size_t buffers;
  std::size_t max_buffers;
};

}  // namespace

buffer_supply::buffer_supply(core& pool, protection_domain domain,
                             const buffer_pool_options& options)
    : pool_(pool),
      domain_(std::move(domain)),
      options_(options),
      stride_(in_whole_pages(options.buffer_size, page_kind::normal)),
      free_list_(
          std::make_shared<free_list>(pool.engine(), options.buffer_size, [this] { resume(); })) {
  if (options.clears_buffers) {
    free_list_->clear_on_return();
  }
  count_reference();
}

buffer_supply::~buffer_supply() {
  internals::state_of(domain_)->pool_references -= references_;
  free_list_->close();
}

void buffer_supply::count_reference() noexcept {
  ++references_;
  ++internals::state_of(domain_)->pool_references;
}

bool buffer_supply::is_unused() const noexcept {
  const std::shared_ptr<domain_state>& domain = internals::state_of(domain_);
  return domain.use_count() == domain->pool_references && waiting_.empty() &&
         free_list_->is_all_free();
}

void buffer_supply::acquire(operation_for<memory_slice>& op) {
  unreported_.code.clear();
  waiting_.push(op);
  serve();
}

memory_slice buffer_supply::try_acquire() {
  if (!waiting_.empty()) {
    return {};
  }
  memory_slice buffer = free_list_->take(false);
  if (buffer.size() == 0 && !unreported_.code && may_grow()) {
    grow(std::clamp<std::size_t>(largest_synchronous_chunk / stride_, 1, next_chunk_size()));
    buffer = free_list_->take(false);
  }
  if (buffer.size() == 0 && unreported_.code) {
    throw diagnosed_error(std::exchange(unreported_, {}));
  }
  return buffer;
}

void buffer_supply::resume() {
  if (domain_.native_handle() == nullptr) {
    pool_.record({.code = error::device_removed,
                  .step = "acquire a buffer",
                  .device = domain_.device().name()});
    fail_waiting(error::device_removed);
  }
  serve();
}

void buffer_supply::serve() {
  while (!waiting_.empty()) {
    if (memory_slice buffer = free_list_->take(true); buffer.size() != 0) {
      auto& op = static_cast<operation_for<memory_slice>&>(waiting_.pop());
      op.results = {std::move(buffer)};
      pool_.engine().complete(op);
    } else if (may_grow()) {
      grow(next_chunk_size());
    } else {
      resume_after_pause();
      return;
    }
  }
}

/// Nothing tells when memory is no longer short, so a pool with waiting callers keeps trying.
void buffer_supply::resume_after_pause() {
  if (free_list_->buffer_count() < options_.max_buffers && !growing_.is_running() &&
      !retry_.is_set()) {
    // Without a timer, the next acquire or the next buffer to return tries again.
    attempt([this] { retry_.set(pool_.engine(), pause_after_shortage, [this] { resume(); }); });
  }
}

bool buffer_supply::may_grow() const {
  return free_list_->buffer_count() < options_.max_buffers && !growing_.is_running() &&
         clock::now() >= next_attempt_;
}

std::size_t buffer_supply::next_chunk_size() const {
  const std::size_t count = free_list_->buffer_count();
  BOOST_ASSERT(count < options_.max_buffers);
  const std::size_t doubling = std::clamp(count, smallest_chunk / stride_, largest_chunk / stride_);
  return std::clamp<std::size_t>(doubling, 1, options_.max_buffers - count);
}

void buffer_supply::grow(std::size_t buffers) {
  BOOST_ASSERT(!growing_.is_running());
  BOOST_ASSERT(buffers != 0 && buffers <= options_.max_buffers - free_list_->buffer_count());
  const chunk_request request{domain_, options_.memory, stride_, buffers,
                              options_.max_buffers - free_list_->buffer_count()};
  if (buffers * stride_ <= largest_synchronous_chunk && !options_.memory.huge_pages) {
    memory_region made;
    const diagnostics outcome = attempt([&] { made = request.allocate(); });
    finish_growth(outcome, made);
    return;
  }
  const diagnostics refusal = attempt([&] {
    const auto made = std::make_shared<memory_region>();
    growing_.start(
        pool_.engine(), "grow a pool", [request, made] { *made = request.allocate(); },
        [this, made](const diagnostics& outcome) {
          finish_growth(outcome, *made);
          resume();
        });
  });
  if (refusal.code) {
    finish_growth(refusal, {});
  }
}

void buffer_supply::finish_growth(diagnostics outcome, const memory_region& memory) {
  if (!outcome.code) {
    outcome = attempt([&] { free_list_->add_buffers(memory, stride_); });
  }
  if (!outcome.code) {
    count_reference();
    return;
  }
  pool_.record(outcome);
  if (is_shortage(outcome.code) && free_list_->buffer_count() != 0) {
    next_attempt_ = clock::now() + pause_after_shortage;
  } else if (waiting_.empty()) {
    unreported_ = std::move(outcome);
  } else {
    fail_waiting(outcome.code);
  }
}

}  // namespace rdmasio::detail
