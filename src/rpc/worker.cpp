#include "rpc/worker.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <thread>

#include "rpc/server_link.hpp"
#include "service/failure_report.hpp"
#include "service/server_core.hpp"

namespace rdmasio::detail::calls {

/// Makes the link count the worker for as long as its coroutine exists, however that ends.
struct worker::membership {
  membership(std::shared_ptr<server_link> of, std::shared_ptr<worker> who)
      : link(std::move(of)), self(std::move(who)) {
    link->add_worker(*self);
  }
  membership(membership&&) noexcept = default;
  membership& operator=(membership&&) = delete;
  ~membership() {
    if (link) {
      link->remove_worker(*self);
    }
  }

  std::shared_ptr<server_link> link;
  std::shared_ptr<worker> self;
};

template <class Strand>
void worker::use_strand(Strand strand) {
  io_ = bind_to_engine(strand);
  is_on_executor_ = [own = std::move(strand)] { return own.running_in_this_thread(); };
}

/// A strand on an erased executor is too large for `any_io_executor`, so each use of one allocates.
worker::worker(const asio::any_io_executor& executor, bool needs_strand) {
  using native = asio::io_context::executor_type;
  if (!needs_strand) {
    io_ = bind_to_engine(executor);
    is_on_executor_ = [own = std::this_thread::get_id()] {
      return std::this_thread::get_id() == own;
    };
  } else if (executor.target_type() == typeid(native)) {
    use_strand(asio::make_strand(*executor.target<native>()));
  } else if (executor.target_type() == typeid(asio::strand<native>)) {
    use_strand(*executor.target<asio::strand<native>>());
  } else {
    use_strand(asio::make_strand(executor));
  }
}

void worker::spawn(const std::shared_ptr<server_link>& link, const server_core& server,
                   const asio::any_io_executor& executor, bool needs_strand) {
  const auto made = std::make_shared<worker>(executor, needs_strand);
  asio::co_spawn(made->io_.executor, made->run({link, made}, server),
                 asio::bind_cancellation_slot(made->signal_.slot(),
                                              [made](const std::exception_ptr& /*no_memory*/) {}));
}

void worker::post_signal(std::uint64_t number, asio::cancellation_type type) {
  asio::post(io_.executor, [weak = weak_from_this(), number, type] {
    const auto self = weak.lock();
    // A later signal of another type would make the coroutine forget a terminal one.
    if (self && self->running_ == number && (is_terminal(type) || self->terminated_ != number)) {
      self->terminated_ = is_terminal(type) ? number : 0;
      self->signal_.emit(type);
    }
  });
}

asio::awaitable<void> worker::run(membership member, const server_core& server) {
  server_link& link = *member.link;
  // `co_spawn` may have begun on the session's strand, which a handler must not hold up.
  co_await asio::post(io_.executor, asio::deferred);
  bool has_failed = false;
  for (;;) {
    served_call* const next = link.take_next(*this, std::exchange(has_failed, false));
    if (next == nullptr) {
      const bool goes_on = co_await detail::initiate<bool>(
          io_, asio::deferred, [this, &link](auto& op) { link.start_idling(op, *this); });
      if (!goes_on) {
        co_return;
      }
      continue;
    }
    running_ = calls_taken;
    if (server.is_stopping()) [[unlikely]] {
      post_signal(running_, asio::cancellation_type::partial);
    }
    try {
      auto request = internals::make<rpc::call>(link, *next, io_);
      co_await next->method->handler(request);
    } catch (...) {
      has_failed = true;
      attempt([&, thrown = std::current_exception()] {
        const diagnostics cause = describe_exception(
            thrown, fmt::format("serve '{}' to {}", next->method->name, link.peer().to_string()));
        const bool was_cancelled = next->is_cancelled || server.is_stopping();
        if (cause.code != asio::error::operation_aborted || !was_cancelled) {
          server.report(events::handler_failed, cause, link.label());
        }
      });
    }
    // A handler may have moved to another executor, and changed the settings of cancellation.
    if (!is_on_executor_()) [[unlikely]] {
      co_await asio::this_coro::throw_if_cancelled(false);
      co_await asio::post(io_.executor, asio::deferred);
    }
    running_ = 0;
    co_await asio::this_coro::reset_cancellation_state();
    co_await asio::this_coro::throw_if_cancelled(true);
  }
}

}  // namespace rdmasio::detail::calls
