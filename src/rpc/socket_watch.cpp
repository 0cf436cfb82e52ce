#include "rpc/socket_watch.hpp"

#include <sys/epoll.h>

#include <optional>
#include <ranges>
#include <unordered_map>
#include <vector>

#include "core/unique_descriptor.hpp"

namespace rdmasio::detail::calls {
namespace {

constexpr std::string_view watch_step = "watch a TCP socket";

}  // namespace

/// All sockets of an engine are one descriptor to it, because it looks at its descriptors in turn.
class socket_watch::epoll_set {
 public:
  explicit epoll_set(io_engine& engine) noexcept : engine_(engine) {}

  void arm(socket_watch& each) {
    if (engine_.is_shut_down()) {
      fail(asio::error::operation_aborted, watch_step);  // The engine's end would wait for it.
    }
    if (!watch_) {
      const int epoll = epoll_.emplace(epoll_create1(EPOLL_CLOEXEC), watch_step).get();
      watch_.emplace(engine_, epoll, [this] { poll(); }, [this] { on_fork(); });
    }
    events_.resize(std::max(events_.size(), members_.size() + 1));
    const bool is_new = members_.emplace(each.descriptor_, &each).second;
    if (is_new) {
      engine_.add_connection();
    }
    epoll_event wanted{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                       .data = {.fd = each.descriptor_}};
    const int how = is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    check(epoll_ctl(watch_->descriptor(), how, each.descriptor_, &wanted), watch_step);
  }

  void remove(const socket_watch& each) noexcept {
    if (members_.erase(each.descriptor_) != 0 && watch_) {
      epoll_ctl(watch_->descriptor(), EPOLL_CTL_DEL, each.descriptor_, nullptr);
      engine_.remove_connection();
    }
  }

  void poll() {
    const int room = static_cast<int>(events_.size());
    const int count = watch_ ? epoll_wait(watch_->descriptor(), events_.data(), room, 0) : 0;
    for (const epoll_event& each : events_ | std::views::take(std::max(count, 0))) {
      if (const auto found = members_.find(int{each.data.fd}); found != members_.end()) {
        found->second->on_events_(each.events);
      }
    }
  }

 private:
  /// The set is the parent's too.
  void on_fork() {
    watch_.reset();
    epoll_.reset();
    for (const auto& [descriptor, each] : std::exchange(members_, {})) {
      engine_.remove_connection();
      attempt([member = each] { member->on_events_(0); });
    }
  }

  io_engine& engine_;
  std::optional<unique_descriptor> epoll_;
  std::optional<descriptor_watch> watch_;
  std::unordered_map<int, socket_watch*> members_;
  std::vector<epoll_event> events_;
};

socket_watch::socket_watch(io_engine& engine, int descriptor,
                           std::function<void(std::uint32_t)> on_events)
    : set_(engine.service<epoll_set>()),
      descriptor_(descriptor),
      on_events_(std::move(on_events)) {}

socket_watch::~socket_watch() { set_.remove(*this); }

void socket_watch::rearm() { set_.arm(*this); }

void socket_watch::poll_now() { set_.poll(); }

}  // namespace rdmasio::detail::calls
