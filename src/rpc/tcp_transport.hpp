#pragma once

#include <boost/beast/core/flat_buffer.hpp>
#include <rdmasio/any_stream.hpp>

#include "rpc/frame_transport.hpp"
#include "rpc/socket_watch.hpp"
#include "rpc/wire.hpp"
#include "service/any_stream_state.hpp"

namespace rdmasio::detail::calls {

/// Frames on the TCP socket of an `any_stream`, which goes on looking after keepalive and closing.
class tcp_transport final : public frame_transport {
 public:
  tcp_transport(any_stream& connected, side own, io_engine& engine, deferred_task& link);
  ~tcp_transport() override;

  std::span<const std::byte> peek() override;
  message take(std::size_t size) override;
  void pop() noexcept override { input_.consume(peeked_); }
  [[nodiscard]] bool can_write() const noexcept override {
    return !is_full_ && !write_failure_ && !is_inherited();
  }
  void write(std::span<const asio::const_buffer> pieces) override;
  [[nodiscard]] bool is_flushed() const noexcept override { return output_.size() == 0; }
  void flush() override;
  void refresh() override { watch_.poll_now(); }
  [[nodiscard]] bool is_inherited() const noexcept override { return forks_.is_in_child(); }

 private:
  void receive();
  void send(std::span<const asio::const_buffer> more);
  void on_events(std::uint32_t events);

  any_stream_state& stream_;
  tcp_socket& socket_;
  io_engine& engine_;
  deferred_task& link_;
  side own_;
  fork_detector forks_;
  socket_watch watch_;
  bool needs_rearm_ = false;

  boost::beast::flat_buffer input_;
  std::size_t peeked_ = 0;
  std::size_t read_size_ = 2048;
  std::size_t may_read_ = 0;  // Before it next waits.
  bool has_peer_closed_ = false;
  error_code read_failure_;

  boost::beast::flat_buffer output_;
  std::size_t written_ = 0;  // Since it last waited.
  std::uint64_t last_burst_ = 0;
  error_code write_failure_;
  bool is_full_ = false;
};

}  // namespace rdmasio::detail::calls
