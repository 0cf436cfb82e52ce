#pragma once

#include <boost/container/static_vector.hpp>
#include <optional>
#include <rdmasio/stream.hpp>

#include "stream/stream_link.hpp"
#include "transport/socket_core.hpp"

namespace rdmasio::detail {

/// The reads, writes and waits of a `stream`. It copies between their buffers and the rings of a
/// `stream_link`.
class stream_core final : public socket_protocol {
 public:
  using sized_operation = operation_for<std::size_t>;

  /// A socket that carries a new `stream_core`.
  static std::unique_ptr<socket_core> make_socket(io_engine& engine, const stream_options& options);

  stream_core(socket_core& socket, const stream_options& options);

  /// These take the engine's lock. The usual single buffer has an overload of its own, which saves
  /// a quarter of the instructions.
  void start(sized_operation& op, asio::mutable_buffer buffer);
  void start(sized_operation& op, asio::const_buffer buffer);
  void start(sized_operation& op, std::span<const asio::mutable_buffer> buffers);
  void start(sized_operation& op, std::span<const asio::const_buffer> buffers);

  template <class Buffer>
  void start(sized_operation& op, std::span<const Buffer> buffers, stream::message_flags flags);
  void start_wait(operation& op, stream::wait_type what);

  /// A blocking read, write or wait, or an asynchronous wait. These do not queue behind the
  /// asynchronous transfers, whose context may not be running.
  struct request {
    stream::wait_type what = stream::wait_read;
    std::span<const asio::mutable_buffer> into{};
    std::span<const asio::const_buffer> from{};
    stream::message_flags flags = 0;
    bool only_waits = false;
  };

  /// Takes the lock. Throws a failure if `ec` is null.
  std::size_t block(const request& wanted, error_code* ec);

  void shut_down(stream::shutdown_type what);
  void set_expiry(std::optional<deadline::clock::time_point> when);
  [[nodiscard]] std::optional<deadline::clock::time_point> expiry() const noexcept {
    return expiry_;
  }
  [[nodiscard]] std::size_t available();

  /// Whether a read has reported the end of the input.
  [[nodiscard]] bool is_read_to_end() const noexcept { return is_read_to_end_; }
  [[nodiscard]] bool has_unread() const noexcept { return protocol().readable() != 0; }
  [[nodiscard]] bool is_half_closed() const noexcept {
    return protocol().input_has_ended() || protocol().is_shut_down();
  }

 private:
  /// The operations that wait to read, or to write.
  template <class Buffer>
  struct direction {
    struct waiter : queue_hook, wait_hook {
      sized_operation* op = nullptr;
      bool peeks = false;
      boost::container::static_vector<Buffer, most_stream_buffers> buffers;
    };

    explicit direction(io_engine& engine) : pool(engine.service<node_pool<waiter>>()) {}

    node_pool<waiter>& pool;
    operation_queue<waiter> waiting;
    deadline expiry;
    bool has_expired = false;
  };

  struct pending_request : queue_hook, wait_hook {
    operation* op = nullptr;
    request wanted;
  };

  void limit_buffer(buffer_side side, std::size_t size) override {
    link_.limit_buffer(side, size, !socket_.has_peer());
  }
  [[nodiscard]] std::size_t buffer_limit(buffer_side side) const override {
    return link_.buffer_limit(side);
  }
  void check_connect(const endpoint& server) const override;
  [[nodiscard]] region_plans plan_regions() const override { return link_.plan_regions(); }
  void take_regions(connection_regions regions) override { link_.take_regions(std::move(regions)); }
  [[nodiscard]] private_bytes hello(asio::const_buffer application_data) const override;
  control_protocol& negotiate(const connection_info& info) override;
  void forget() noexcept override { link_.forget(); }
  bool take_arrivals() override { return link_.take_arrivals(); }
  void serve() override;
  void stop_input() override;
  void cancel_transfer(operation& op, asio::cancellation_type type) override;
  bool cancel_transfers() override;
  void on_ended() override;
  [[nodiscard]] bool has_unsent() const noexcept override;
  [[nodiscard]] std::size_t window_size(buffer_side side) const noexcept override {
    return link_.window_size(side);
  }
  [[nodiscard]] std::uint64_t delivery_progress() const noexcept override {
    return protocol().delivery_progress();
  }
  [[nodiscard]] bool has_unconfirmed_writes() const noexcept override;
  [[nodiscard]] bool has_finished_data() const noexcept override {
    return link_.has_finished_data();
  }
  void ping_device() override { link_.ping_device(); }

  template <std::size_t Count>
  void start_some(sized_operation& op, std::span<const asio::mutable_buffer, Count> buffers);
  template <std::size_t Count>
  void start_some(sized_operation& op, std::span<const asio::const_buffer, Count> buffers);

  /// These return false if the operation has to wait.
  template <std::size_t Count>
  bool try_finish(sized_operation& op, std::span<const asio::mutable_buffer, Count> buffers);
  template <std::size_t Count>
  bool try_finish(sized_operation& op, std::span<const asio::const_buffer, Count> buffers);

  bool try_peek(sized_operation& op, std::span<const asio::mutable_buffer> buffers);
  bool try_finish(operation& op, const request& wanted);
  [[nodiscard]] bool is_ready(stream::wait_type what) const noexcept;

  /// Returns false if the operation has completed without a transfer.
  template <class Buffer>
  bool may_begin(const direction<Buffer>& way, sized_operation& op, bool is_empty);

  /// Returns whether it moved bytes.
  template <class Buffer, std::size_t Count>
  bool begin(direction<Buffer>& way, sized_operation& op, std::span<const Buffer, Count> buffers);
  template <class Buffer, std::size_t Count>
  void wait(direction<Buffer>& way, sized_operation& op, std::span<const Buffer, Count> buffers,
            bool peeks = false);
  template <class Buffer>
  bool serve_waiting(direction<Buffer>& way);
  template <class Buffer>
  void fail_waiting(direction<Buffer>& way, const error_code& cause);
  template <class Buffer>
  bool cancel_waiting(direction<Buffer>& way, operation& op);
  template <class Buffer>
  void set_expiry(direction<Buffer>& way);

  void begin_request(operation& op, const request& wanted);
  void send_blocking_write();
  bool serve_requests();
  void end_request(pending_request& entry, const error_code& outcome);
  void abort_requests(bool blocking_too);

  /// Completes `op` and posts `bytes` without the ring, if nothing is in the way.
  bool try_send_alone(sized_operation& op, asio::const_buffer bytes);
  void serve_sending_if_due() {
    if (!writes_.waiting.empty() || !link_.is_at_rest()) {
      serve_sending();
    }
  }
  void serve_sending();
  void serve_with_requests();
  void transmit() {
    if (!protocol().is_idle() && socket_.can_send()) {
      link_.post_words();
    }
  }

  [[nodiscard]] stream_protocol& protocol() const noexcept { return link_.protocol(); }

  socket_core& socket_;
  io_engine& engine_;
  stream_link link_;
  direction<asio::mutable_buffer> reads_;
  direction<asio::const_buffer> writes_;
  node_pool<pending_request>& request_pool_;
  operation_queue<pending_request> requests_;
  std::optional<deadline::clock::time_point> expiry_;
  bool is_read_to_end_ = false;
};

}  // namespace rdmasio::detail
