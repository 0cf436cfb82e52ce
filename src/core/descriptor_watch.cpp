#include "core/descriptor_watch.hpp"

#include <fcntl.h>

#include <rdmasio/detail/recycler.hpp>
#include <utility>

namespace rdmasio::detail {

descriptor_watch::descriptor_watch(io_engine& engine, int descriptor,
                                   std::function<void()> on_readable)
    : engine_(engine),
      descriptor_(engine.executor()),
      on_readable_(std::move(on_readable)),
      self_(std::make_shared<descriptor_watch*>(this)) {
  check(::fcntl(descriptor, F_SETFL, ::fcntl(descriptor, F_GETFL) | O_NONBLOCK),
        "make a descriptor non-blocking");
  engine_.keep_waiting(*this);
  descriptor_.assign(descriptor);
}

descriptor_watch::~descriptor_watch() {
  *self_ = nullptr;
  descriptor_.release();
}

/// It names its allocator itself: behind `bind_allocator`, Asio would also handle an executor.
struct descriptor_watch::waker {
  using allocator_type = recycler<void>;

  [[nodiscard]] allocator_type get_allocator() const noexcept { return {}; }

  void operator()(const error_code& /*cancelled*/) const {
    engine->wake([this] {
      if (descriptor_watch* const watch = *self) {
        engine->keep_waiting(*watch);
        watch->on_readable_();
      }
    });
  }

  io_engine* engine;
  std::shared_ptr<descriptor_watch*> self;
};

void descriptor_watch::start_wait() {
  descriptor_.async_wait(asio::posix::descriptor_base::wait_read, waker{&engine_, self_});
}

void descriptor_watch::cancel_wait() { descriptor_.cancel(); }

}  // namespace rdmasio::detail
