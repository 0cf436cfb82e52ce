#include "service/listener_set.hpp"

#include <algorithm>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/assert.hpp>
#include <rdmasio/detail/current_cause.hpp>

#include "cm/local_addresses.hpp"
#include "service/address_use.hpp"
#include "service/failure_report.hpp"
#include "service/listen_lookup.hpp"
#include "service/shared_port.hpp"
#include "verbs/device_registry.hpp"

namespace rdmasio::detail {
namespace {

std::string text_of(scheme over, const endpoint& where) {
  return address_list(where, over).to_string();
}

void check_listening(const acceptor_options& options, const address_list& addresses) {
  if (options.max_pending == 0 || options.space != port_space::reliable) {
    fail(error::invalid_option, step_for(purpose::listen, addresses.to_string()), {},
         "max_pending must be at least 1, and the port space the reliable one");
  }
}

}  // namespace

listener_set::listener_set(const asio::any_io_executor& executor, const address_list& addresses,
                           listener_maker make_rdma, const acceptor_options& options,
                           bool may_pass_over)
    : executor_(executor), make_rdma_(std::move(make_rdma)), options_(options), timer_(executor) {
  check_listening(options, addresses);
  // TCP listens first: if iWARP and TCP want the same port, it goes to the transport that every
  // client can use.
  std::vector<binding_list> by_entry(addresses.size());
  for (const scheme over : {scheme::tcp, scheme::rdma}) {
    for (std::size_t i = 0; i < addresses.size(); ++i) {
      if (addresses[i].scheme == over) {
        listen_on(addresses[i], by_entry[i]);
      }
    }
  }
  std::size_t working = 0;
  for (binding_list& bindings : by_entry) {
    if (std::ranges::any_of(bindings, [](const binding& each) { return each.open != nullptr; })) {
      ++working;
    }
    bindings_.splice(bindings_.end(), bindings);
  }
  if (working < (may_pass_over ? 1 : addresses.size())) {
    throw diagnosed_error(
        summary_of(passed_over(), step_for(purpose::listen, addresses.to_string())));
  }
}

listener_set::listener_set(asio::ip::tcp::acceptor tcp, listener_maker make_rdma,
                           const acceptor_options& options)
    : executor_(tcp.get_executor()),
      make_rdma_(std::move(make_rdma)),
      options_(options),
      timer_(executor_) {
  const endpoint local = tcp.local_endpoint();
  check_listening(options, local);
  if (!is_for_tcp_alone(local)) {
    listen(bindings_.emplace_back(binding{scheme::rdma, local}));
  }
  if (local.address().is_unspecified()) {
    asio::ip::v6_only is_v6_only(true);
    if (local.family() == address_family::ipv6) {
      tcp.get_option(is_v6_only);
    }
    wildcard_takes_both_ = !is_v6_only.value();
  }
  bindings_.push_back({scheme::tcp, local, make_listener(std::move(tcp))});
  listen_beside_iwarp();
}

/// One iWARP device makes the whole wildcard fail, as TCP has its port. The others can still serve.
void listener_set::listen_beside_iwarp() {
  if (!wildcard_takes_both_ || bindings_.front().failure.code != asio::error::address_in_use) {
    return;
  }
  const bool takes_both = *wildcard_takes_both_;
  const endpoint wildcard = bindings_.front().local;
  for (endpoint local : interface_addresses()) {
    local.port(wildcard.port());
    if ((takes_both || local.family() == wildcard.family()) &&
        std::ranges::find(bindings_, local, &binding::local) == bindings_.end()) {
      binding each{scheme::rdma, local};
      listen(each);
      if (each.open) {
        bindings_.insert(std::prev(bindings_.end()), std::move(each));
      }
    }
  }
}

void listener_set::listen_on(const address_list::entry& entry, binding_list& opened) {
  std::vector<endpoint> found;
  try {
    found = look_up_for_listening(entry.where);
  } catch (const boost::system::system_error&) {
    opened.push_back({.over = entry.scheme,
                      .failure = describe_exception(std::current_exception(),
                                                    step_for(purpose::listen, entry.to_string())),
                      .name = entry.where});
  }
  for (const endpoint& local : found) {
    listen(opened.emplace_back(binding{entry.scheme, local}));
  }
}

void listener_set::listen(binding& where) {
  try {
    where.open = where.over == scheme::tcp
                     ? make_listener(asio::ip::tcp::acceptor(executor_, where.local))
                     : make_rdma_(executor_, where.local, options_);
    where.local.port(where.open->local_endpoint().port());
    where.failure = {};
    lock_and_log(*engine_, events::listening,
                 field("local", full_address{where.over, where.local}));
  } catch (const std::exception&) {
    where.failure = with_scope_explained(
        describe_exception(std::current_exception(),
                           step_for(purpose::listen, text_of(where.over, where.local))),
        where.local);
  }
}

void listener_set::serve(owner callbacks) {
  const std::scoped_lock lock(mutex_);
  owner_ = std::move(callbacks);
  for (const binding& each : bindings_) {
    if (each.failure.code) {
      lock_and_log(*engine_, events::address_passed_over, each.failure);
    }
  }
  retries_.restart(retry_schedule::clock::now());
  schedule_retry();
}

void listener_set::want_clients(bool wanted) {
  BOOST_ASSERT(owner_.on_arrival && owner_.on_failure);
  const std::scoped_lock lock(mutex_);
  const bool was_wanted = std::exchange(is_wanted_, wanted);
  if (wanted) {
    wait_for_clients();
    return;
  }
  for (binding& each : bindings_) {
    if (was_wanted && each.open && each.is_waiting) {
      each.open->cancel();
    }
  }
}

void listener_set::collect_clients(bool is_non_blocking) {
  using time_limit = blocking_driver::clock::duration;
  if (engine_->is_abandoned()) {
    throw diagnosed_error(explain_inheritance("make a blocking call"));
  }
  blocked_thread thread;
  std::vector<std::pair<binding*, std::unique_ptr<client_wait>>> waits;
  std::unique_lock lock(mutex_);
  if (is_closed_) {
    fail(asio::error::operation_aborted, "accept");
  }
  try_again();  // The timer needs the context.
  wait_for_clients();
  time_limit limit = time_limit::max();
  for (binding& each : bindings_) {
    if (each.open) {
      waits.emplace_back(&each, each.open->begin_wait(*engine_, thread));
    } else if (each.needs_retry()) {
      limit = std::max(retries_.next_try() - retry_schedule::clock::now(), time_limit::zero());
    }
  }
  auto held = engine_->lock();
  engine_->blocking().prepare();
  blocked_ = &thread;
  lock.unlock();
  if (!is_interrupted_) {
    engine_->wait_for_release(thread, is_non_blocking ? time_limit::zero() : limit);
  }
  is_interrupted_ = false;
  blocked_ = nullptr;
  engine_->stay_if_exiting();
  held.unlock();
  // RDMA first: its requests have left their queues, and would be lost if TCP threw.
  std::ranges::partition(waits, [](const auto& each) { return each.first->over == scheme::rdma; });
  for (auto& [where, wait] : waits) {
    collect(*where, *wait);
  }
}

void listener_set::interrupt_collecting() {
  const auto held = engine_->lock();
  is_interrupted_ = true;
  if (blocked_ != nullptr) {
    blocked_->release();
  }
}

void listener_set::collect(binding& where, client_wait& wait) {
  std::optional<arrival> client;
  const diagnostics outcome = attempt([&] { client = wait.finish(); });
  if (client) {
    owner_.on_arrival(std::move(*client));
  } else if (where.over == scheme::tcp) {
    report(outcome, nullptr);
  } else if (std::unique_lock lock(mutex_); outcome.code && !is_closed_) {
    const diagnostics failure = back_off(where, outcome);
    lock.unlock();
    owner_.on_failure(events::listen_failed, failure);
  }
}

void listener_set::stop_accepting_ahead() {
  const std::scoped_lock lock(mutex_);
  for (binding& each : bindings_) {
    if (each.open) {
      each.open->stop_accepting_ahead();
    }
  }
}

void listener_set::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  interrupt_collecting();
  for (binding& each : bindings_) {
    each.open.reset();
  }
}

void listener_set::wait_for_clients() {
  for (binding& each : bindings_) {
    if (!is_wanted_ || !each.open || each.is_waiting || each.is_paused) {
      continue;
    }
    const diagnostics shortage = attempt([&] {
      each.open->async_next([self = shared_from_this(), &each](error_code outcome, arrival client) {
        self->on_next(each, outcome, std::move(client));
      });
    });
    each.is_waiting = !shortage.code;
    each.is_paused = !each.is_waiting;
  }
  schedule_retry();
}

void listener_set::on_next(binding& where, error_code outcome, arrival client) {
  // The next wait begins whatever is thrown.
  const scope_exit go_on([&] {
    const std::scoped_lock lock(mutex_);
    where.is_waiting = false;
    wait_for_clients();
  });
  std::unique_lock lock(mutex_);
  if (is_closed_ || outcome == asio::error::operation_aborted) {
    return;
  }
  if (outcome) {
    const diagnostics failure = back_off(where, error_for(outcome).diagnostics());
    const log_event& event = where.open ? events::accept_failed : events::listen_failed;
    lock.unlock();
    owner_.on_failure(event, failure);
  } else {
    lock.unlock();
    owner_.on_arrival(std::move(client));
    interrupt_collecting();
  }
}

// ---- Trying again ----

/// After a failed accept. A TCP listener that ran out of descriptors still listens, and is kept.
/// An RDMA listener that fails is of no more use, and is reopened.
diagnostics listener_set::back_off(binding& where, diagnostics cause) {
  cause.step = step_for(purpose::listen, text_of(where.over, where.local));
  cause.detail += cause.detail.empty() ? "it will be tried again" : "; it will be tried again";
  if (where.over == scheme::rdma) {
    where.open.reset();
    where.failure = cause;
  } else {
    where.is_paused = true;
  }
  retries_.restart(retry_schedule::clock::now());
  is_timer_set_ = false;
  schedule_retry();
  return cause;
}

void listener_set::schedule_retry() noexcept {
  if (!is_closed_ && !is_timer_set_ && std::ranges::any_of(bindings_, &binding::needs_retry)) {
    attempt([this] {
      timer_.expire_by(retries_.next_try(), if_alive(weak_from_this(), &listener_set::on_timer));
      is_timer_set_ = true;
    });
  }
}

void listener_set::on_timer() {
  const std::scoped_lock lock(mutex_);
  is_timer_set_ = false;
  if (!is_closed_) {
    const auto count_open = [this] {
      return std::ranges::count_if(bindings_, [](const binding& each) { return !!each.open; });
    };
    const auto before = count_open();
    attempt([this] { try_again(); });
    wait_for_clients();
    if (count_open() != before) {
      interrupt_collecting();
    }
  }
}

void listener_set::try_again() {
  const auto now = retry_schedule::clock::now();
  if (now < retries_.next_try() || std::ranges::none_of(bindings_, &binding::needs_retry)) {
    return;
  }
  const bool is_survey_due = retries_.begin_try(now);
  take_lookups();
  // TCP goes first, as at the start. RDMA waits for a device, because it would scan for one here.
  for (const scheme over : {scheme::tcp, scheme::rdma}) {
    for (binding& each : bindings_) {
      each.is_paused = false;
      if (each.over == over && each.needs_retry() && each.name.empty() &&
          (over == scheme::tcp || device_registry::is_warm())) {
        listen(each);
      }
    }
  }
  if (is_survey_due) {
    attempt([this] { survey(); });
  }
}

void listener_set::take_lookups() {
  for (auto each = bindings_.begin(); each != bindings_.end(); ++each) {
    if (!each->lookup.valid() ||
        each->lookup.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      continue;
    }
    for (const endpoint& local : each->lookup.get()) {
      if (!std::exchange(each->name, {}).empty()) {
        each->local = local;
      } else {
        each = bindings_.insert(std::next(each), {each->over, local, nullptr, each->failure});
      }
    }
  }
}

/// Starts what may block. A later try uses the results.
void listener_set::survey() {
  bool needs_device = false;
  for (binding& each : bindings_) {
    if (!each.name.empty() && !each.lookup.valid()) {
      each.lookup = look_up_for_listening_later(each.name);
    }
    needs_device = needs_device || (each.over == scheme::rdma && each.needs_retry());
  }
  if (device_registry::is_warm()) {
    listen_beside_iwarp();
  } else if (needs_device) {
    device_registry::scan_later();
  }
}

// ---- Queries ----

address_list listener_set::local_addresses() const {
  const std::scoped_lock lock(mutex_);
  std::vector<address_list::entry> entries;
  for (const binding& each : bindings_) {
    if (each.open) {
      entries.push_back({each.over, each.local.to_string()});
    }
  }
  return address_list(std::move(entries));
}

std::vector<diagnostics> listener_set::passed_over() const {
  const std::scoped_lock lock(mutex_);
  std::vector<diagnostics> failures;
  for (const binding& each : bindings_) {
    if (each.failure.code) {
      failures.push_back(each.failure);
    }
  }
  return failures;
}

}  // namespace rdmasio::detail
