#pragma once

#include <boost/container/static_vector.hpp>
#include <optional>
#include <rdmasio/stream.hpp>

#include "stream/stream_link.hpp"
#include "transport/socket_core.hpp"

namespace rdmasio::detail {

/// The reads and writes of a `stream`. It copies between their buffers and the rings of a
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

  void shut_down(stream::shutdown_type what);
  void set_expiry(std::optional<deadline::clock::duration> limit);
  [[nodiscard]] std::size_t available();
  [[nodiscard]] bool is_read_to_end() const noexcept;

 private:
  /// The operations that wait to read, or to write.
  template <class Buffer>
  struct direction {
    struct waiter : queue_hook, wait_hook {
      sized_operation* op = nullptr;
      boost::container::static_vector<Buffer, most_stream_buffers> buffers;
    };

    explicit direction(io_engine& engine) : pool(engine.service<node_pool<waiter>>()) {}

    node_pool<waiter>& pool;
    operation_queue<waiter> waiting;
    deadline expiry;
    bool has_expired = false;
  };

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
  [[nodiscard]] std::uint64_t delivery_progress() const noexcept override {
    return protocol().delivery_progress();
  }
  [[nodiscard]] bool has_unconfirmed_writes() const noexcept override;
  [[nodiscard]] bool has_finished_data() const noexcept override {
    return link_.has_finished_data();
  }

  template <std::size_t Count>
  void start_some(sized_operation& op, std::span<const asio::mutable_buffer, Count> buffers);
  template <std::size_t Count>
  void start_some(sized_operation& op, std::span<const asio::const_buffer, Count> buffers);

  /// These return false if the operation has to wait.
  template <std::size_t Count>
  bool try_finish(sized_operation& op, std::span<const asio::mutable_buffer, Count> buffers);
  template <std::size_t Count>
  bool try_finish(sized_operation& op, std::span<const asio::const_buffer, Count> buffers);

  /// Returns whether it moved bytes.
  template <class Buffer, std::size_t Count>
  bool begin(direction<Buffer>& way, sized_operation& op, std::span<const Buffer, Count> buffers);
  template <class Buffer, std::size_t Count>
  void wait(direction<Buffer>& way, sized_operation& op, std::span<const Buffer, Count> buffers);
  template <class Buffer>
  bool serve_waiting(direction<Buffer>& way);
  template <class Buffer>
  void fail_waiting(direction<Buffer>& way, const error_code& cause);
  template <class Buffer>
  bool cancel_waiting(direction<Buffer>& way, operation& op);
  template <class Buffer>
  void set_expiry(direction<Buffer>& way, std::optional<deadline::clock::duration> limit);

  [[nodiscard]] bool can_send_alone(std::size_t size) const noexcept;
  void serve_sending();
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
};

}  // namespace rdmasio::detail
