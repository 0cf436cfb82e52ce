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
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Such as "5 bytes from and 7 to tcp://192.0.2.1:80".
  [[nodiscard]] std::string traffic() const;

  asio::awaitable<std::size_t> read_some(asio::mutable_buffer into) override;
  task write(asio::const_buffer bytes) override;
  task end_output() override;
  task watch() override;
  void stop_watching() override { socket_.cancel(); }
  task close() override;

 private:
  void check_step(const error_code& code, std::string_view step) const;

  any_stream socket_;
  std::string name_;
  std::uint64_t received_ = 0;
  std::uint64_t sent_ = 0;
};

any_stream_options options_for(const relay_settings& wanted);

/// Its error has a server's reason for refusing.
asio::awaitable<any_stream> connect(address_list addresses, any_stream_options options);

/// Makes notes of where it listens, and why not on the rest.
any_stream::acceptor listen(const asio::any_io_executor& executor, const address_list& addresses,
                            const any_stream_options& options);

}  // namespace rdmasio::command
