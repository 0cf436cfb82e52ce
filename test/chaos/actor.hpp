// One end of a connection of any type, which does what the dice say and keeps the books.
#pragma once

#include <random>

#include "chaos/ledger.hpp"
#include "support/link.hpp"

namespace rdmasio::test {

/// What all the actors of one run share.
struct stage {
  explicit stage(unsigned seed) : dice(seed) {}

  std::size_t roll(std::size_t sides) { return dice() % sides; }

  std::mt19937 dice;
  std::deque<int> calls;  ///< For each operation, how often its handler has run.
  std::deque<asio::cancellation_signal> signals;
  std::vector<std::function<bool()>> returned_buffers;  ///< Each says whether it is untouched.
  std::size_t refused_batches = 0;                      ///< Because their grant was revoked.
  asio::io_context io{1};
};

enum class link_type : std::uint8_t { connection, stream, channel, sharing_channel };

class actor {
 public:
  static std::unique_ptr<actor> make(link_type type, stage& on, ledger& out, ledger& in);

  actor(stage& on, ledger& out, ledger& in) : stage_(on), out_(out), in_(in) {}
  actor(const actor&) = delete;
  actor& operator=(const actor&) = delete;
  virtual ~actor() = default;

  virtual void connect(const endpoint& server) = 0;
  virtual void accept(connection_request request) = 0;

  // After `destroy`, these do nothing.
  virtual void send(std::size_t least) = 0;
  virtual void receive() = 0;

  /// These three do something only on a channel. `grant` has the peer use the range, again and
  /// again, until `revoke` takes it back.
  virtual void grant(actor& peer) = 0;
  virtual void transfer(const remote_buffer& range) = 0;
  virtual void revoke() = 0;

  virtual void close_in_order() = 0;
  virtual void wait_disconnect() = 0;
  virtual void cancel_all() = 0;
  virtual void abort() = 0;
  virtual void destroy() = 0;
  [[nodiscard]] virtual rdma_cm_id* native_handle() const = 0;

  /// Emits on the signal of one of its recent operations.
  void cancel_one(asio::cancellation_type type);

  /// Sends enough for the windows to grow, to a `peer` that keeps up.
  void flood(actor& peer);

  /// Receives until that fails.
  void drain();

  std::function<void()> in_next_handler;
  std::optional<error_code> handshake;
  std::optional<error_code> closing;
  std::optional<error_code> input_ending;  ///< The first failed receive that was not cancelled.
  bool has_stopped_reading = false;
  std::size_t pending_sends = 0;  ///< With the other operations that must end by themselves.

 protected:
  /// A handler that counts its calls and can be cancelled.
  template <class Handler>
  auto booked(Handler handler) {
    asio::cancellation_signal& signal = stage_.signals.emplace_back();
    signals_.push_back(&signal);
    return asio::bind_cancellation_slot(
        signal.slot(), [this, &calls = stage_.calls.emplace_back(), handler = std::move(handler)](
                           error_code code, auto... values) mutable {
          ++calls;
          handler(code, std::move(values)...);
          if (in_next_handler) {
            std::exchange(in_next_handler, nullptr)();
          }
        });
  }

  void on_received(const error_code& code, asio::const_buffer bytes);

  stage& stage_;
  ledger& out_;
  ledger& in_;

 private:
  std::vector<asio::cancellation_signal*> signals_;
  bool drains_ = false;
};

}  // namespace rdmasio::test
