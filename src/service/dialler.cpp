#include "service/dialler.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/assert.hpp>
#include <rdmasio/detail/saturate.hpp>

#include "core/counted_core.hpp"
#include "service/address_use.hpp"
#include "service/failure_report.hpp"

namespace rdmasio::detail {

void dial_failure::report_to(io_engine& engine) const {
  const auto held = engine.lock();
  report_failed_connect(engine, entry.to_string(), cause);
}

dialler::dialler(const asio::any_io_executor& executor, std::shared_ptr<dial_target> target,
                 dial_plan plan)
    : executor_(executor),
      strand_(asio::make_strand(executor)),
      target_(std::move(target)),
      plan_(std::move(plan)),
      resolver_(strand_),
      timer_(strand_),
      login_timer_(strand_),
      entries_(plan_.addresses.begin(), plan_.addresses.end()) {}

dialler::~dialler() {
  if (!is_under_way_) {
    return;
  }
  attempt([this] {
    asio::post(executor_, [plan = std::move(plan_), entry = std::move(current_)] {
      attempt([&] {
        const address_list::entry& tried = entry.where.empty() ? plan.addresses[0] : entry;
        plan.on_failure(
            {tried, {asio::error::no_memory, step_for(purpose::connect, tried.to_string())}});
      });
      plan.on_done(nullptr);
    });
  });
}

void dialler::start() {
  is_under_way_ = true;
  asio::post(strand_, [self = shared_from_this()] { self->next_step(); });
}

void dialler::cancel() {
  // Holds only a weak reference, because the caller may hold a lock that destroying the dialler
  // would take.
  asio::post(strand_, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->is_cancelled_ = true;
      self->interrupt_step();
    }
  });
}

void dialler::next_step() {
  step_verdict verdict = step_verdict::skip;
  while (verdict == step_verdict::skip) {
    if (is_cancelled_ || (endpoints_.empty() && entries_.empty())) {
      verdict = step_verdict::stop;
    } else {
      verdict = endpoints_.empty() ? look_up() : try_address();
    }
  }
  if (verdict == step_verdict::stop) {
    finish(nullptr);
  }
}

void dialler::finish(const address_list::entry* reached) {
  plan_.on_done(reached);
  is_under_way_ = false;
}

step_verdict dialler::look_up() {
  BOOST_ASSERT(!entries_.empty() && endpoints_.empty());
  current_ = std::move(entries_.front());
  entries_.pop_front();
  error_code not_numeric;
  if (const endpoint only = make_endpoint(current_.where, not_numeric); !not_numeric) {
    endpoints_.push_back(only);
    return try_address();
  }
  const step_verdict verdict = plan_.before_step({current_, current_.to_string(), true});
  if (verdict != step_verdict::go) {
    return verdict;
  }
  limit_step();
  resolver_.async_resolve(
      current_.where, [this, self = shared_from_this()](error_code failure, const auto& found) {
        end_step();
        endpoints_.assign(found.begin(), found.end());
        if (failure) {
          note_failure({.code = failure, .detail = "while looking the name up"}, current_.where);
        }
        next_step();
      });
  return verdict;
}

step_verdict dialler::try_address() {
  BOOST_ASSERT(!endpoints_.empty());
  const endpoint where = endpoints_.front();
  endpoints_.pop_front();
  const step_verdict verdict = plan_.before_step(
      {current_, address_list(where, current_.scheme).to_string(), false, !endpoints_.empty()});
  if (verdict != step_verdict::go) {
    return verdict;
  }
  limit_step();
  if (plan_.on_slow_login) {
    watch_login();
  }
  asio::co_spawn(strand_, target_->connect(current_.scheme, where),
                 asio::bind_cancellation_slot(
                     signal_.slot(), [self = shared_from_this(), where](std::exception_ptr thrown) {
                       // Continue in a posted handler: the cancellation slot's handler may be on
                       // the stack, and the next attempt replaces it.
                       self->end_step();
                       asio::post(self->strand_, [self, where, thrown = std::move(thrown)] {
                         self->on_tried(where, thrown);
                       });
                     }));
  return verdict;
}

void dialler::on_tried(const endpoint& where, const std::exception_ptr& thrown) {
  if (!thrown && !has_timed_out_ && !is_cancelled_) {
    finish(&current_);
    return;
  }
  diagnostics cause = thrown ? describe_exception(thrown, {}) : diagnostics();
  if (diagnostics fuller = target_->explanation();
      fuller.code == cause.code && cause.detail.empty()) {
    cause = std::move(fuller);
  }
  note_failure(with_scope_explained(std::move(cause), where), where.to_string(),
               target_->last_rejection());
  target_->abort();
  next_step();
}

void dialler::note_failure(diagnostics cause, std::string_view address, rejection refusal) {
  if (is_cancelled_) {
    return;
  }
  if (has_timed_out_) {
    cause.code = asio::error::timed_out;
    cause.detail =
        fmt::format("no answer within {}, {} ms",
                    step_limit_ == saturate(plan_.step_limit) ? "the connect timeout"
                                                              : "its share of the expiry",
                    std::max<std::int64_t>(
                        std::chrono::ceil<std::chrono::milliseconds>(step_limit_).count(), 0));
  }
  const address_list::entry tried{current_.scheme, std::string(address)};
  cause.step = step_for(purpose::connect, tried.to_string());
  const dial_failure failure{current_, std::move(cause), std::move(refusal), !endpoints_.empty(),
                             has_timed_out_};
  if (failure.is_by_application()) {
    endpoints_.clear();
    std::erase_if(entries_, [this](const address_list::entry& each) {
      return !plan_.continues_after_refusal || each.scheme == scheme::tcp;
    });
  }
  plan_.on_failure(failure);
}

void dialler::limit_step() {
  BOOST_ASSERT(!is_in_step_);
  is_in_step_ = true;
  has_timed_out_ = false;
  const auto now = std::chrono::steady_clock::now();
  step_limit_ = saturate(plan_.step_limit);
  if (plan_.expiry) {
    // An address that is silent must leave time for the others.
    const bool is_last = endpoints_.empty() && entries_.empty();
    step_limit_ = std::min(step_limit_, (*plan_.expiry - now) / (is_last ? 1 : 2));
  }
  timer_.expires_at(now + step_limit_);
  timer_.async_wait([weak = weak_from_this(), step = ++step_](error_code /*cancelled*/) {
    if (const auto self = weak.lock(); self && self->is_in_step_ && self->step_ == step) {
      self->has_timed_out_ = true;
      self->interrupt_step();
    }
  });
}

void dialler::watch_login() {
  login_timer_.expires_after(plan_.login_time);
  login_timer_.async_wait([weak = weak_from_this(), step = step_](error_code /*cancelled*/) {
    const auto self = weak.lock();
    if (self && self->is_in_step_ && self->step_ == step && self->target_->is_connected()) {
      self->plan_.on_slow_login();
    }
  });
}

void dialler::end_step() {
  is_in_step_ = false;
  timer_.cancel();
  login_timer_.cancel();
}

void dialler::interrupt_step() {
  if (is_in_step_) {
    resolver_.cancel();
    signal_.emit(asio::cancellation_type::terminal);
    target_->abort();  // In case the coroutine has disabled cancellation.
  }
}

}  // namespace rdmasio::detail
