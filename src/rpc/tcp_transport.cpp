#include "rpc/tcp_transport.hpp"

#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "channel/small_message.hpp"

namespace rdmasio::detail::calls {
namespace {

constexpr std::size_t largest_read_size = 2 * largest_part;

/// What is read and written before other connections get a turn. The first is more than the kernel
/// buffers, so that a call's cancellation is seen before a handler starts for that call.
constexpr std::size_t read_turn = std::size_t{8} << 20U;
constexpr std::size_t write_turn = std::size_t{1} << 20U;

/// Frames gather up to this size, to share a system call.
constexpr std::size_t most_gathered = std::size_t{16} * 1024;

/// A small call waits behind what the kernel has taken and not sent.
constexpr int most_unsent_in_kernel = 128 * 1024;

template <class Buffers>
void append_to(boost::beast::flat_buffer& to, const Buffers& pieces, std::size_t skipped = 0) {
  for (const asio::const_buffer& each : pieces) {
    const asio::const_buffer rest = each + skipped;
    skipped -= each.size() - rest.size();
    to.commit(asio::buffer_copy(to.prepare(rest.size()), rest));
  }
}

}  // namespace

tcp_transport::tcp_transport(any_stream& connected, side own, io_engine& engine,
                             deferred_task& link)
    : stream_(*internals::state_of(connected)),
      socket_(*connected.tcp()),
      engine_(engine),
      link_(link),
      own_(own),
      watch_(engine, socket_.native_handle(), [this](std::uint32_t events) { on_events(events); }) {
  socket_.non_blocking(true);
  setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent_in_kernel,
             sizeof most_unsent_in_kernel);
  watch_.rearm();
}

tcp_transport::~tcp_transport() {
  if (!is_flushed() && can_write()) {
    attempt([this] { send({}); });
  }
}

std::span<const std::byte> tcp_transport::peek() {
  if (is_inherited()) [[unlikely]] {
    throw diagnosed_error(explain_inheritance("use a connection"));
  }
  for (;; receive()) {
    const std::span all(static_cast<const std::byte*>(input_.cdata().data()), input_.size());
    peeked_ = length_of_frame(all);
    if (peeked_ <= all.size()) {
      return all.first(peeked_);
    }
    if (may_read_ == 0) {
      break;
    }
  }
  // A failed write has taken the socket's error, and has left the read only `eof`.
  if (write_failure_ || read_failure_) {
    const bool is_by_write = write_failure_ && write_failure_ != asio::error::broken_pipe;
    fail(is_by_write || !read_failure_ ? write_failure_ : read_failure_,
         "exchange frames with " + stream_.tcp_peer());
  }
  return {};
}

void tcp_transport::receive() {
  const std::size_t room = std::max(read_size_, peeked_ - input_.size());
  error_code outcome;
  const std::size_t size = socket_.read_some(input_.prepare(room), outcome);
  input_.commit(size);
  stream_.directions[0].note(outcome, size);
  if (size == room) {
    read_size_ = std::min(2 * read_size_, largest_read_size);
    may_read_ -= std::min(may_read_, size);
    needs_rearm_ |= may_read_ == 0;
  } else if (outcome || !has_peer_closed_) {  // No further event would announce the end.
    may_read_ = 0;
    read_failure_ = outcome == asio::error::would_block ? error_code() : outcome;
  }
}

message tcp_transport::take(std::size_t size) {
  const auto* const first = static_cast<const std::byte*>(input_.cdata().data());
  return small_message::copy_of({first + peeked_ - size, size});
}

void tcp_transport::write(std::span<const asio::const_buffer> pieces) {
  const bool starts_burst = std::exchange(last_burst_, engine_.burst()) != engine_.burst();
  if (starts_burst || output_.size() + asio::buffer_size(pieces) > most_gathered) {
    send(pieces);
  } else {
    append_to(output_, pieces);
  }
  if (!is_flushed() || !can_write()) {
    engine_.defer(link_);
  }
}

void tcp_transport::flush() {
  if (is_inherited()) [[unlikely]] {
    // A child that runs the context carries on as a daemon. A client's replies stay its parent's.
    if (own_ == side::client || engine_.is_in_background()) {
      return;
    }
    forks_ = {};
    needs_rearm_ = true;
  }
  if (!is_flushed() && can_write()) {
    send({});
  }
  if (std::exchange(needs_rearm_, false)) {
    watch_.rearm();
  }
}

/// Sends what has gathered and `more`, and keeps what the kernel does not take.
void tcp_transport::send(std::span<const asio::const_buffer> more) {
  boost::container::small_vector<asio::const_buffer, 8> all{output_.cdata()};
  all.insert(all.end(), more.begin(), more.end());
  stream_.note_tcp_write_under_lock();
  error_code outcome;
  const std::size_t size = socket_.write_some(std::span(all.data(), all.size()), outcome);
  stream_.directions[1].note(outcome, size);
  const std::size_t gathered = std::min(size, output_.size());
  output_.consume(gathered);
  append_to(output_, more, size - gathered);
  written_ += size;
  is_full_ = !is_flushed() || written_ >= write_turn;
  needs_rearm_ |= is_full_;
  if (outcome && outcome != asio::error::would_block) {
    write_failure_ = outcome;
    on_events(EPOLLIN | EPOLLHUP);  // The replies that have arrived still count.
  }
}

void tcp_transport::on_events(std::uint32_t events) {
  has_peer_closed_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
  if (((events & EPOLLIN) != 0 || has_peer_closed_) && !read_failure_) {
    may_read_ = read_turn;
  }
  if ((events & EPOLLOUT) != 0) {
    is_full_ = false;
    written_ = 0;
  }
  engine_.defer(link_);
}

}  // namespace rdmasio::detail::calls
