#pragma once

#include <rdmasio/any_stream.hpp>
#include <string>

#include "relay.hpp"
#include "settings.hpp"

namespace rdmasio::command {

/// A connection over RDMA or TCP. Unless `close` has succeeded, its peer gets a reset, even if this
/// process is killed.
class socket_end final : public relay_end {
 public:
  explicit socket_end(any_stream connected);
  ~socket_end() override;

  /// The peer, with the scheme.
  [[nodiscard]] std::string name() const override { return name_; }

  /// Such as "5 bytes from and 7 to tcp://192.0.2.1:80".
  [[nodiscard]] std::string traffic() const;

  asio::awaitable<std::size_t> read_some(asio::mutable_buffer into) override;
  task write(asio::const_buffer bytes) override;
  task end_output() override;
  task watch() override;
  task watch_for_close() override;
  [[nodiscard]] std::uint64_t progress() override;
  task close() override;
  task deliver_rest() override;

 private:
  task write_over_tcp(asio::const_buffer bytes);
  void check_step(const error_code& code, std::string_view step) const;

  any_stream socket_;
  std::string name_;
  std::uint64_t received_ = 0;
  std::uint64_t sent_ = 0;
  bool has_ended_output_ = false;

  /// TCP reports a failure once, and reads then find what looks like the end of the input.
  error_code cut_by_;
};

any_stream_options options_for(const relay_settings& wanted,
                               std::chrono::milliseconds close_timeout);

/// Its error has a server's reason for refusing.
asio::awaitable<any_stream> connect(address_list addresses, any_stream_options options);

/// Makes notes of where it listens, and why not on the rest.
any_stream::acceptor listen(const asio::any_io_executor& executor, const address_list& addresses,
                            const any_stream_options& options);

}  // namespace rdmasio::command
