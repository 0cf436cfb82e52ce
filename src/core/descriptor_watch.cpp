#include "core/descriptor_watch.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <rdmasio/detail/recycler.hpp>
#include <utility>

#include "core/io_engine.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail {

descriptor_watch::descriptor_watch(io_engine& engine, int descriptor,
                                   std::function<void()> on_readable, std::function<void()> on_fork)
    : engine_(engine),
      number_(descriptor),
      descriptor_(engine.executor()),
      on_readable_(std::move(on_readable)),
      on_fork_(std::move(on_fork)),
      self_(std::make_shared<descriptor_watch*>(this)) {
  check(::fcntl(descriptor, F_SETFL, ::fcntl(descriptor, F_GETFL) | O_NONBLOCK),
        "make a descriptor non-blocking");
  if (!engine.forks().may_share_reactor()) {  // Otherwise only running the context does it.
    descriptor_.assign(descriptor);
  }
  try {
    engine_.add_watch(*this);
  } catch (...) {
    descriptor_.release();
    throw;
  }
}

descriptor_watch::~descriptor_watch() {
  *self_ = nullptr;
  engine_.blocking().forget(number_);
  descriptor_.release();
}

void descriptor_watch::detach() noexcept {
  *self_ = nullptr;
  tagged_hook<descriptor_watch>::unlink();
  tagged_hook<dispatcher>::unlink();
  engine_.blocking().forget(number_);
  // An epoll set knows a descriptor by its file, so after the swap Asio removes nothing from it.
  if (!engine_.forks().may_share_reactor()) {
    descriptor_.release();
  }
  attempt([this] {
    const diagnostics failure = attempt([this] {
      const unique_descriptor idle(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), {});
      dup3(idle.get(), number_, O_CLOEXEC);
    });
    if (failure.code && descriptor_.is_open()) {
      leave_undestroyed(std::move(descriptor_));
    }
  });
  descriptor_.release();
}

void descriptor_watch::check_again() {
  cancel_wait();
  engine_.blocking().check_again(number_);
}

/// It names its allocator itself, because `bind_allocator` would make Asio track an executor too.
struct descriptor_watch::wait_handler {
  using allocator_type = recycler<void>;

  [[nodiscard]] allocator_type get_allocator() const noexcept { return {}; }

  void operator()(const error_code& /*cancelled*/) const {
    handlers->on_wait_ended(*self, discounted_from);
  }

  dispatcher* handlers;
  asio::io_context* discounted_from;
  std::shared_ptr<descriptor_watch*> self;
};

void descriptor_watch::start_wait(asio::io_context* discounted_from) {
  if (!descriptor_.is_open()) [[unlikely]] {
    descriptor_.assign(number_);
  }
  descriptor_.async_wait(asio::posix::descriptor_base::wait_read,
                         wait_handler{&engine_.handlers(), discounted_from, self_});
}

void descriptor_watch::change_executor() {
  asio::posix::stream_descriptor moved(engine_.executor());
  descriptor_.release();  // This ends the current wait.
  descriptor_ = std::move(moved);
  descriptor_.assign(number_);
}

}  // namespace rdmasio::detail
