#include "service/server_core.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/assert.hpp>

#include "service/failure_report.hpp"

namespace rdmasio::detail {
namespace {

bool is_running_here(const asio::any_io_executor& executor) {
  asio::io_context* const context = context_executor(executor).io_context();
  return context != nullptr && context->get_executor().running_in_this_thread();
}

}  // namespace

server_core::server_core(const std::vector<asio::any_io_executor>& executors, bool need_strands,
                         const address_list& addresses, server_plan plan)
    : plan_(std::move(plan)),
      need_strands_(need_strands),
      executor_(executors.front()),
      listeners_(std::make_shared<listener_set>(executor_, addresses, plan_.make_listener,
                                                plan_.listening, plan_.takes_tcp)),
      work_(std::in_place, executor_),
      timer_(executor_),
      waits_(executor_) {
  for (const asio::any_io_executor& each : executors) {
    reserve_timer(each);  // So that a client that takes the last descriptor can be closed.
    workers_.push_back({each, socket_account(each)});
  }
}

void server_core::start() {
  listeners_->serve({if_alive(weak_from_this(), &server_core::on_arrival),
                     if_alive(weak_from_this(), &server_core::on_listener_failure)});
  listeners_->want_clients(true);
}

// NOLINTNEXTLINE(readability-make-member-function-const): `if_alive` takes no const member.
void server_core::on_listener_failure(const log_event& event, const diagnostics& failure) {
  report(event, failure);
}

void server_core::on_arrival(arrival client) {
  connection_label label;
  try {
    label = label_of(client);
    const std::scoped_lock one_at_a_time(admission_);
    if (decide_on(client, label)) {
      const std::scoped_lock lock(mutex_);
      if (!is_stopping_) {
        start_session(std::move(client), label);
      }
    }
  } catch (...) {
    count(&server_counters::failed);
    report(events::accept_failed, describe_exception(std::current_exception(), "admit a client"),
           label);
  }
}

bool server_core::decide_on(arrival& client, const connection_label& label) {
  if (is_stopping_) {
    return false;  // Dropped rather than rejected, so that the client retries after a restart.
  }
  const bool lacks_room = is_full();
  if (!lacks_room && plan_.admit(client)) {
    return true;
  }
  count(&server_counters::refused);
  if (lacks_room) {
    lock_and_log(engine(), events::client_refused, label,
                 field("message", "the server has max_connections"),
                 field("limit", plan_.max_connections));
  }
  refuse(client, lacks_room ? server_is_full : "not admitted");
  return false;
}

bool server_core::is_full() const {
  const std::scoped_lock lock(mutex_);
  return clients_.size() >= plan_.max_connections;
}

void server_core::count(std::uint64_t server_counters::* what) {
  const std::scoped_lock lock(mutex_);
  ++(counters_.*what);
}

/// The socket is created on the session's executor, which migrates the request to that context.
void server_core::start_session(arrival client, const connection_label& label) {
  worker& host = least_loaded();
  client_list added;
  added.push_back(
      {&host, need_strands_ ? asio::any_io_executor(asio::make_strand(executor_)) : host.executor});
  const auto place = added.begin();
  const auto self = shared_from_this();
  auto made = std::make_shared<session>(
      place->executor, label, [self, place](const session_end& how) { self->on_end(place, how); });
  place->taken_by = made;
  asio::post(place->executor,
             [self, &host, made = std::move(made), taken = std::move(client)]() mutable {
               made->run(std::bind_front(std::cref(self->plan_.open), std::cref(*self)),
                         host.account, std::move(taken));
             });
  clients_.splice(clients_.end(), added);
  ++host.load;
  ++counters_.admitted;
}

server_core::worker& server_core::least_loaded() {
  // Ties are broken round-robin, so that short connections do not all go to the first worker.
  std::size_t best = next_worker_;
  for (std::size_t step = 1; step < workers_.size(); ++step) {
    const std::size_t other = (next_worker_ + step) % workers_.size();
    best = workers_[other].load < workers_[best].load ? other : best;
  }
  next_worker_ = (best + 1) % workers_.size();
  return workers_[best];
}

void server_core::on_end(client_list::iterator place, const session_end& how) {
  if (how.failure.code) {
    report(events::session_failed, how.failure, how.client);
  }
  if (how.was_cut_off) {
    lock_and_log(engine(), events::cut_off, how.client);
  }
  const std::scoped_lock lock(mutex_);
  counters_.failed += how.failure.code ? 1U : 0U;
  counters_.cut_off += how.was_cut_off ? 1U : 0U;
  BOOST_ASSERT(place->host->load != 0);
  --place->host->load;
  clients_.erase(place);
  finish_if_empty();
}

void server_core::report(const log_event& event, const diagnostics& failure,
                         const connection_label& client) const noexcept {
  {
    const std::scoped_lock lock(mutex_);
    count_failure(counters_.failures, failure.code);
  }
  lock_and_log(engine(), event, client, failure);
  try {
    if (plan_.on_failure) {
      plan_.on_failure(failure);
    }
  } catch (...) {
    const std::exception_ptr thrown = std::current_exception();
    attempt([&] {
      lock_and_log(engine(), events::handler_failed, client,
                   describe_exception(thrown, "call on_failure"));
    });
  }
}

void server_core::stop(std::chrono::milliseconds grace) {
  listeners_->close();
  const std::scoped_lock lock(mutex_);
  if (!is_stopping_.exchange(true)) {
    lock_and_log(engine(), events::stopping, field("open", clients_.size()),
                 field("grace_ms", grace.count()));
    tell_all(&session::ask_to_finish);
  }
  deadline_ = std::min(deadline_, in(grace));
  if (grace.count() <= 0) {
    tell_all(&session::cut_off);
  } else {
    timer_.expire_by(deadline_, if_alive(weak_from_this(), &server_core::on_timer));
  }
  finish_if_empty();
}

void server_core::on_timer() {
  const std::scoped_lock lock(mutex_);
  tell_all(&session::cut_off);
}

void server_core::tell_all(void (session::*what)()) {
  for (const client_entry& each : clients_) {
    asio::post(each.executor, if_alive(each.taken_by, what));
  }
}

void server_core::finish_if_empty() {
  if (is_stopping_ && clients_.empty()) {
    has_stopped_ = true;
    waits_.finish_all({});
    work_.reset();
    stopped_.notify_all();
  }
}

void server_core::wait() {
  std::unique_lock lock(mutex_);
  for (const worker& each : workers_) {
    if (is_running_here(each.executor)) {
      fail(error::wrong_state, "wait for a server", {},
           "this thread runs the server, which would never stop; use async_wait");
    }
  }
  stopped_.wait(lock, [this] { return has_stopped_; });
}

void server_core::wait(operation& op) {
  const std::scoped_lock lock(mutex_);
  waits_.join(op, nothing_);
  finish_if_empty();
}

server_counters server_core::counters() const {
  std::unique_lock lock(mutex_);
  server_counters now = counters_;
  now.open = clients_.size();
  lock.unlock();
  socket_totals sockets;
  for (const worker& each : workers_) {
    each.account.add_to(sockets);
  }
  now.rdma = sockets.rdma;
  now.tcp = sockets.tcp;
  return now;
}

}  // namespace rdmasio::detail
