#include "core/descriptor_watch.hpp"

#include <fcntl.h>

#include <boost/asio/bind_allocator.hpp>
#include <rdmasio/detail/recycler.hpp>
#include <utility>

namespace rdmasio::detail {

descriptor_watch::descriptor_watch(loop& where, int descriptor, std::function<void()> on_readable)
    : loop_(where),
      descriptor_(where.executor()),
      on_readable_(std::move(on_readable)),
      self_(std::make_shared<descriptor_watch*>(this)) {
  check(::fcntl(descriptor, F_SETFL, ::fcntl(descriptor, F_GETFL) | O_NONBLOCK),
        "make a descriptor non-blocking");
  loop_.keep_waiting(*this);
  descriptor_.assign(descriptor);
}

descriptor_watch::~descriptor_watch() {
  *self_ = nullptr;
  descriptor_.release();
}

void descriptor_watch::start_wait() {
  auto on_wake = [&where = loop_, self = self_](const error_code& /*cancelled*/) {
    where.wake([&] {
      if (descriptor_watch* const watch = *self) {
        where.keep_waiting(*watch);
        watch->on_readable_();
      }
    });
  };
  descriptor_.async_wait(asio::posix::descriptor_base::wait_read,
                         asio::bind_allocator(recycler<void>(), std::move(on_wake)));
}

void descriptor_watch::cancel_wait() { descriptor_.cancel(); }

}  // namespace rdmasio::detail
