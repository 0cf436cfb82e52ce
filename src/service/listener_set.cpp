#include "service/listener_set.hpp"

#include <algorithm>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/assert.hpp>
#include <rdmasio/resolver.hpp>

#include "cm/local_addresses.hpp"
#include "service/address_use.hpp"
#include "service/failure_report.hpp"
#include "service/shared_port.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::chrono::milliseconds retry_pause{250};

std::vector<endpoint> look_up(const std::string& where) {
  error_code not_numeric;
  if (const endpoint only = make_endpoint(where, not_numeric); !not_numeric) {
    return {only};
  }
  asio::io_context own;
  resolver names(own);
  std::vector<endpoint> found;
  names.async_resolve(where, [&](error_code /*in the diagnostics*/, auto all) { found = all; });
  own.run();
  if (found.empty()) {
    throw diagnosed_error(names.diagnostics());
  }
  if (where.starts_with(':')) {
    // The same as for a numeric port.
    return {{asio::ip::address_v4::any(), found.front().port()}};
  }
  return found;
}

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
  std::vector<std::vector<binding>> by_entry(addresses.size());
  for (const scheme over : {scheme::tcp, scheme::rdma}) {
    for (std::size_t i = 0; i < addresses.size(); ++i) {
      if (addresses[i].scheme == over) {
        listen_on(addresses[i], by_entry[i]);
      }
    }
  }
  std::size_t working = 0;
  for (std::vector<binding>& bindings : by_entry) {
    if (std::ranges::any_of(bindings, [](const binding& each) { return each.open != nullptr; })) {
      ++working;
    }
    std::ranges::move(bindings, std::back_inserter(bindings_));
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
  if (local.address().is_unspecified() &&
      bindings_.front().failure.code == asio::error::address_in_use) {
    asio::ip::v6_only is_v6_only(true);
    if (local.family() == address_family::ipv6) {
      tcp.get_option(is_v6_only);
    }
    listen_beside_iwarp(local, is_v6_only.value());
  }
  bindings_.push_back({scheme::tcp, local, make_listener(std::move(tcp))});
}

/// One iWARP device makes the whole wildcard fail, as TCP has its port. The others can still serve.
void listener_set::listen_beside_iwarp(const endpoint& wildcard, bool is_v6_only) {
  for (endpoint local : interface_addresses()) {
    const bool takes_both = wildcard.family() == address_family::ipv6 && !is_v6_only;
    if (takes_both || local.family() == wildcard.family()) {
      local.port(wildcard.port());
      binding each{scheme::rdma, local};
      listen(each);
      if (each.open) {
        bindings_.push_back(std::move(each));
      }
    }
  }
}

void listener_set::listen_on(const address_list::entry& entry, std::vector<binding>& opened) {
  try {
    for (const endpoint& local : look_up(entry.where)) {
      listen(opened.emplace_back(binding{entry.scheme, local}));
    }
  } catch (const diagnosed_error&) {
    opened.emplace_back().failure =
        describe_exception(std::current_exception(), step_for(purpose::listen, entry.to_string()));
  }
}

void listener_set::listen(binding& where) {
  try {
    where.open = where.over == scheme::tcp
                     ? make_listener(asio::ip::tcp::acceptor(executor_, where.local))
                     : make_rdma_(executor_, where.local, options_);
    where.local.port(where.open->local_endpoint().port());
    where.failure = {};
  } catch (const std::exception&) {
    where.failure = describe_exception(std::current_exception(),
                                       step_for(purpose::listen, text_of(where.over, where.local)));
  }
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
  using duration = blocking_driver::clock::duration;
  if (engine_->is_abandoned()) {
    throw diagnosed_error(explain_inheritance("make a blocking call"));
  }
  try_again();  // The timer needs the context.
  blocked_thread thread;
  std::vector<std::pair<binding*, std::unique_ptr<client_wait>>> waits;
  std::unique_lock lock(mutex_);
  if (is_closed_) {
    fail(asio::error::operation_aborted, "accept");
  }
  duration limit = duration::max();
  for (binding& each : bindings_) {
    if (each.open) {
      waits.emplace_back(&each, each.open->begin_wait(*engine_, thread));
    } else if (each.is_backing_off) {
      limit = retry_pause;
    }
  }
  auto held = engine_->lock();
  engine_->blocking().prepare();
  blocked_ = &thread;
  lock.unlock();
  if (!is_interrupted_) {
    engine_->wait_for_release(thread, is_non_blocking ? duration::zero() : limit);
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
    const diagnostics failure = back_off(where, outcome.code);
    lock.unlock();
    owner_.on_failure(failure);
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
    if (is_wanted_ && each.open && !each.is_waiting && !each.is_backing_off) {
      each.open->async_next([self = shared_from_this(), &each](error_code outcome, arrival client) {
        self->on_next(each, outcome, std::move(client));
      });
      each.is_waiting = true;
    }
  }
}

void listener_set::on_next(binding& where, error_code outcome, arrival client) {
  std::unique_lock lock(mutex_);
  if (is_closed_) {
    return;
  }
  const bool has_failed = outcome && outcome != asio::error::operation_aborted;
  const diagnostics failure = has_failed ? back_off(where, outcome) : diagnostics();
  lock.unlock();
  if (has_failed) {
    owner_.on_failure(failure);
  } else if (!outcome) {
    owner_.on_arrival(std::move(client));
    interrupt_collecting();
  }
  lock.lock();
  where.is_waiting = false;
  wait_for_clients();
}

/// Schedules a retry after a failed accept. A TCP listener that ran out of descriptors still
/// listens, and is kept. An RDMA listener fails only if its device is removed, and is reopened.
diagnostics listener_set::back_off(binding& where, error_code cause) {
  diagnostics failure{.code = cause,
                      .step = step_for(purpose::listen, text_of(where.over, where.local)),
                      .detail = "it will be tried again"};
  if (where.over == scheme::rdma) {
    where.open.reset();
    where.failure = failure;
  }
  where.is_backing_off = true;
  timer_.expire_by(in(retry_pause), if_alive(weak_from_this(), &listener_set::try_again));
  return failure;
}

void listener_set::try_again() {
  const std::scoped_lock lock(mutex_);
  if (is_closed_) {
    return;
  }
  for (binding& each : bindings_) {
    if (each.is_backing_off && !each.open) {
      listen(each);
    }
    each.is_backing_off = each.is_backing_off && !each.open;
    if (each.is_backing_off) {
      timer_.expire_by(in(retry_pause), if_alive(weak_from_this(), &listener_set::try_again));
    }
  }
  wait_for_clients();
}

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
