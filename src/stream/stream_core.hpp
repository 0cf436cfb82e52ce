#pragma once

#include <boost/container/static_vector.hpp>
#include <optional>
#include <rdmasio/stream.hpp>

#include "stream/stream_protocol.hpp"
#include "transport/socket_core.hpp"

namespace rdmasio::detail {

const handshake_codec& stream_codec() noexcept;

/// Joins a `stream_protocol` to a connection in `stream_core.cpp`, and to the operations of a
/// `stream` in `stream_operations.cpp`.
class stream_core final : public socket_core {
 public:
  using sized_operation = operation_for<std::size_t>;

  stream_core(io_engine& engine, const stream_options& options);

  void connect(operation& op, const endpoint& server, asio::const_buffer data) override;
  void start_some(sized_operation& op, std::span<const asio::mutable_buffer> buffers);
  void start_some(sized_operation& op, std::span<const asio::const_buffer> buffers);
  void shut_down_stream(stream::shutdown_type what);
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

  [[nodiscard]] region_plans plan_regions() const override;
  void take_regions(connection_regions regions) override;
  [[nodiscard]] private_bytes hello(asio::const_buffer application_data) const override;
  control_protocol& negotiate(const connection_info& info) override;
  void forget() noexcept override;
  bool take_arrivals() override;
  void serve() override;
  void stop_input() override;
  void cancel_transfer(operation& op) override;
  bool cancel_transfers() override;
  void on_ended() override;
  [[nodiscard]] bool has_unsent() const noexcept override;
  [[nodiscard]] bool has_finished_data() const noexcept override;

  /// These return false if the operation has to wait.
  bool try_finish(sized_operation& op, std::span<const asio::mutable_buffer> buffers);
  bool try_finish(sized_operation& op, std::span<const asio::const_buffer> buffers);

  /// Returns whether it moved bytes.
  template <class Buffer>
  bool begin(direction<Buffer>& way, sized_operation& op, std::span<const Buffer> buffers);
  template <class Buffer>
  bool serve_waiting(direction<Buffer>& way);
  template <class Buffer>
  void fail_waiting(direction<Buffer>& way, const error_code& cause);
  template <class Buffer>
  bool cancel_waiting(direction<Buffer>& way, operation& op);
  template <class Buffer>
  void set_expiry(direction<Buffer>& way, std::optional<deadline::clock::duration> limit);

  void transmit() {
    if (!protocol().is_idle() && can_send()) {
      post_words();
    }
  }
  void post_words();
  void release_finished() noexcept;
  [[nodiscard]] stream_hello own_hello() const;

  /// On iWARP the rsocket protocol sends each word as a message, in place of immediate data.
  [[nodiscard]] bool sends_words() const noexcept {
    return wire().id().info().over == transport::iwarp;
  }
  [[nodiscard]] stream_protocol& protocol() const noexcept { return *protocol_; }

  std::size_t send_size_;
  std::size_t receive_size_;
  memory_region outgoing_;  // Then the receives that words land in.
  memory_region incoming_;  // Then the target list.
  std::unique_ptr<stream_protocol> protocol_;
  std::uint64_t zero_copy_end_ = 0;     // In the stream's bytes.
  std::uint64_t last_data_number_ = 0;  // In the send queue's requests.
  direction<asio::mutable_buffer> reads_;
  direction<asio::const_buffer> writes_;
};

}  // namespace rdmasio::detail
