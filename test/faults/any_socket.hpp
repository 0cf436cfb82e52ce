// One class for a `connection`, a `stream` and a `channel`, so that a test is compiled once.
#pragma once

#include <memory>

#include "support/site.hpp"

namespace rdmasio::test {

enum class kind : std::uint8_t { connection, stream, channel };
inline constexpr std::array kinds{kind::connection, kind::stream, kind::channel};
std::ostream& operator<<(std::ostream& out, kind type);

struct settings {
  socket_timeouts timeouts{};   ///< A `connection` has no keepalive.
  std::uint32_t receives = 16;  ///< By a `connection`: its peer must not send more unanswered.
  bool has_small_send_queue = false;
  std::size_t max_buffer_size = channel_options().max_buffer_size;  ///< Of a `channel`.
};

/// A handle: copies name the same socket. Operations take no cancellation but `cancel`.
class any_socket {
 public:
  using handler = std::function<void(error_code)>;
  using data_handler = std::function<void(error_code, std::string)>;

  static constexpr std::size_t largest_piece = 4096;

  class model {
   public:
    virtual ~model() = default;

    virtual void connect(const endpoint& server, handler done) = 0;
    virtual void accept(connection_request request, handler done) = 0;

    /// At most `largest_piece`. On a `stream`, pieces that wait side by side may be interleaved.
    virtual void give(std::string piece, handler done) = 0;
    virtual void take(data_handler done) = 0;
    virtual void close(handler done) = 0;
    virtual void wait_disconnect(handler done) = 0;
    virtual void cancel() = 0;
    virtual void abort() = 0;

    /// Runs the socket's destructor, and puts a new one in its place.
    virtual void destroy() = 0;

    [[nodiscard]] virtual bool is_connected() const = 0;
    [[nodiscard]] virtual rdmasio::diagnostics diagnostics() const = 0;
  };

  any_socket(asio::io_context& io, kind type, const settings& chosen = {});
  explicit any_socket(std::shared_ptr<model> made) : model_(std::move(made)) {}

  model* operator->() const noexcept { return model_.get(); }

 private:
  std::shared_ptr<model> model_;
};

/// The acceptor of a kind. It takes clients only when asked.
class any_acceptor {
 public:
  using handler = std::function<void(error_code, any_socket)>;

  static std::shared_ptr<any_acceptor> make(asio::io_context& io, kind type,
                                            const endpoint& where = site::here().local,
                                            const settings& chosen = {},
                                            const acceptor_options& listening = {});
  virtual ~any_acceptor() = default;

  /// The handshake ends in the background. A client for which memory is lacking is refused.
  virtual void accept(handler done) = 0;
  virtual void async_next_request(std::function<void(error_code, connection_request)> done) = 0;
  virtual void close() = 0;

  [[nodiscard]] virtual endpoint where() const = 0;
  [[nodiscard]] virtual diagnostics last_refusal() const = 0;
};

}  // namespace rdmasio::test
