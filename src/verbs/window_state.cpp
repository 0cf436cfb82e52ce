#include "verbs/window_state.hpp"

#include <boost/assert.hpp>
#include <utility>

#include "verbs/queue_pair.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio {
namespace detail {
namespace {

constexpr std::string_view granting = "grant access";

void check_grant(const queue_link& link, const memory_slice& range, remote_access access) {
  if (range.size() == 0 || access == remote_access::none) {
    fail(error::invalid_option, granting, link.device_name(),
         "it needs at least one byte, and some remote_access");
  }
  if (internals::region_of(range)->domain != link.domain.get()) {
    link.refuse_foreign(range, granting);
  }
  if (allows(access, remote_access::atomic) && !link.traits->atomics) {
    fail(error::not_supported, granting, link.device_name(),
         std::string(link.traits->why_no_atomics));
  }
}

}  // namespace

window_state::window_state(queue_pair& queues)
    : engine_(queues.link_.engine.shared_from_this()), queues_(&queues) {
  queues.windows_.push_back(*this);
}

window_state::pointer window_state::allocate(queue_pair& queues) {
  const std::shared_ptr<ibv_pd> parent = queues.link_.domain->native();
  pointer made = new window_state(queues);
  made->native_ = own<ibv_dealloc_mw>(check(ibv_alloc_mw(parent.get(), IBV_MW_TYPE_2),
                                            "allocate a memory window", queues.link_.device_name()),
                                      parent);
  made->remote_.key = made->native_->rkey;
  return made;
}

memory_window window_state::grant(queue_pair& queues, const memory_slice& range,
                                  remote_access access, const key_filter& is_spent) {
  check_grant(queues.link_, range, access);
  pointer made;
  if (std::shared_ptr<ibv_mr> region = bindable_region(range)) {
    if (range.size() > largest) {
      fail(error::exceeds_device_limit, granting, queues.link_.device_name(),
           fmt::format("{} bytes; a window opens at most {}, so grant it in parts", range.size(),
                       largest));
    }
    made = allocate(queues);
    made->bind(range, std::move(region), access, is_spent);
    made->post();
  } else {
    granted_region own = register_grant(range, access);
    while (is_spent && is_spent(own.remote)) {
      own = register_grant(range, access);
    }
    made = new window_state(queues);
    made->range_ = range;
    made->own_region_ = std::move(own.region);
    made->remote_ = own.remote;
  }
  return internals::make<memory_window>(made.detach());
}

void window_state::bind(const memory_slice& range, std::shared_ptr<ibv_mr> region,
                        remote_access access, const key_filter& is_spent) {
  BOOST_ASSERT(queues_ != nullptr && native_ && region);
  BOOST_ASSERT(range.size() <= largest);
  range_ = range;
  region_ = std::move(region);
  // Providers identify the window by `rkey`, but leave it to the caller to update that field.
  native_->rkey = remote_.key;
  remote_ = {std::bit_cast<std::uintptr_t>(range.data()), range.size(), ibv_inc_rkey(remote_.key)};
  while (is_spent && is_spent(remote_)) {
    remote_.key = ibv_inc_rkey(remote_.key);
  }

  send_request& request = queues_->sends_.new_request(send_request::kind::zero_copy, nullptr);
  request.native = {};
  request.native.opcode = IBV_WR_BIND_MW;
  request.native.bind_mw = {.mw = native_.get(),
                            .rkey = remote_.key,
                            .bind_info = {.mr = region_.get(),
                                          .addr = remote_.address,
                                          .length = remote_.size,
                                          .mw_access_flags = native_remote_flags(access)}};
  request.regions.emplace_back(this);
  queues_->sends_.append(request);
}

void window_state::invalidate(std::optional<std::uint64_t> mark) {
  BOOST_ASSERT(queues_ != nullptr);
  send_request& request = queues_->sends_.new_request(
      mark ? send_request::kind::marked : send_request::kind::zero_copy, nullptr);
  request.mark = mark.value_or(0);
  request.native = {};
  request.native.opcode = IBV_WR_LOCAL_INV;
  request.native.invalidate_rkey = remote_.key;
  request.regions.emplace_back(this);
  queues_->sends_.append(request);
}

void window_state::post() {
  if (!queues_->holds_posts_) {
    queues_->sends_.post_appended();
  }
}

void window_state::forget_range() noexcept {
  region_.reset();
  own_region_ = {};
  range_ = {};
}

void window_state::close() noexcept {
  unlink();
  queues_ = nullptr;
  native_.reset();
  forget_range();
}

void window_state::release_handle(window_state& self) noexcept {
  if (self.engine_->is_abandoned()) {
    return;
  }
  const std::shared_ptr<io_engine> engine = self.engine_;
  const auto held = engine->lock();
  release(pointer(&self, false));
}

window_state::pointer window_state::take_from(memory_window& handle) noexcept {
  return {internals::state_of(handle).release(), false};
}

void window_state::release(pointer&& handle) noexcept {
  const pointer last = std::move(handle);
  window_state& self = *last;
  // Deallocating a window whose bind has not completed would fail that work request, and the
  // connection with it.
  const auto is_binding = [&self] { return self.queues_ != nullptr && self.references > 1; };
  if (is_binding()) {
    self.queues_->poll_now();
  }
  if (is_binding()) {
    attempt([&self] {
      self.invalidate(std::nullopt);
      self.post();
    });
  }
}

}  // namespace detail

void memory_window::closer::operator()(detail::window_state* state) const noexcept {
  detail::window_state::release_handle(*state);
}

remote_buffer memory_window::remote() const {
  if (!state_) {
    detail::fail(error::wrong_state, "describe a window to a peer", {}, "nothing is open");
  }
  return state_->remote();
}

}  // namespace rdmasio
