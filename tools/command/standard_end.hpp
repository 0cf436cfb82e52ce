#pragma once

#include <atomic>
#include <boost/asio/local/stream_protocol.hpp>
#include <memory>

#include "relay.hpp"

namespace rdmasio::command {

/// Standard input and output, whatever they are.
///
/// A file cannot be waited for, and making a pipe or terminal non-blocking would do so for every
/// process that shares it. So a thread for each makes blocking calls, and the `io_context` sees a
/// socket.
class standard_end final : public relay_end {
 public:
  standard_end(const asio::any_io_executor& executor, bool has_input);

  [[nodiscard]] std::string name() const override { return "standard output"; }
  asio::awaitable<std::size_t> read_some(asio::mutable_buffer into) override;
  task write(asio::const_buffer bytes) override;

  /// Closes standard output. If there was any, a terminal's input ends too: whoever receives a file
  /// does not expect to press Ctrl-D.
  task end_output() override;

  /// Returns once the output has ended. It throws as soon as that fails, which `write` would find
  /// only the next time.
  task await_output();

  task watch() override { return await_output(); }
  task watch_for_close() override { return wait_for_ever(); }
  [[nodiscard]] std::uint64_t progress() override { return written_; }
  task close() override { co_return; }
  task deliver_rest() override { return end_output(); }

 private:
  /// A detached thread, since nothing interrupts its call. It ends by closing its socket.
  struct copier {
    explicit copier(const asio::any_io_executor& executor) : socket(executor) {}

    /// `work` gets the other end of `socket`, and returns `errno` or 0.
    void start(int (*work)(int));

    asio::local::stream_protocol::socket socket;
    std::shared_ptr<std::atomic<int>> failure = std::make_shared<std::atomic<int>>(0);
  };

  copier input_;
  copier output_;
  std::uint64_t written_ = 0;
};

}  // namespace rdmasio::command
