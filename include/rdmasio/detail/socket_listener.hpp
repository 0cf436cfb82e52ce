#pragma once

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/socket_base.hpp>
#include <memory>
#include <optional>
#include <rdmasio/acceptor.hpp>
#include <rdmasio/connected_socket.hpp>
#include <rdmasio/detail/socket_option.hpp>

namespace rdmasio::detail {

/// The part of a `basic_acceptor` that does not depend on the type of its sockets. Pending accepts
/// share it, as they may outlive a move or the acceptor itself.
class socket_listener {
 public:
  /// `prototype` is a closed socket with the options of those that are to be accepted.
  socket_listener(std::shared_ptr<const connected_socket> prototype, const handshake_codec& codec);

  void open(const boost::asio::ip::tcp& protocol);
  void bind(const endpoint& local);
  void listen(int backlog);
  void listen(const endpoint& local, const acceptor_options& options);
  void cancel();
  void close();

  void set_option(socket_option option);
  void get_option(socket_option& option) const;
  void non_blocking(bool mode);
  [[nodiscard]] bool non_blocking() const noexcept { return is_non_blocking_; }

  /// These block, and throw a failure if `ec` is null.
  void accept(connected_socket& peer, error_code* ec);
  void wait(boost::asio::socket_base::wait_type what, error_code* ec) const;

  void start_wait(operation& op, boost::asio::socket_base::wait_type what) const;

  /// Makes `peer` from `request`; see `connected_socket::admit`.
  connected_socket::admission admit(connected_socket& peer, connection_request request) const;

  /// Logs a client that could not be accepted.
  void note_refusal(const diagnostics& cause, bool is_counted) {
    requests.note_refusal(cause, is_counted);
  }

  /// For an application that decides about requests, or takes sockets to another context.
  void stop_accepting_ahead() noexcept;
  void note_target(const boost::asio::any_io_executor& executor);

  [[nodiscard]] bool is_open() const { return opened_as_ || requests.is_open(); }
  [[nodiscard]] endpoint local_endpoint() const;

  acceptor requests;

  /// Counts `cancel` and `close`, for an accept that is waiting for its socket just then.
  std::atomic<unsigned> interruptions = 0;

 private:
  void require_open(const char* step) const;
  void offer_to_accept_ahead();
  [[nodiscard]] std::shared_ptr<const option_list> inherited() const;

  /// Calls `use` with a socket's core that has the options so far.
  template <class Use>
  void with_sample(Use use) const;

  std::shared_ptr<const connected_socket> prototype_;
  std::optional<boost::asio::ip::tcp> opened_as_;
  std::optional<endpoint> bound_to_;  // As it was asked for.
  bool is_non_blocking_ = false;
  mutable std::atomic<bool> has_told_port_ = false;
  std::atomic<bool> may_accept_ahead_ = true;
  std::shared_ptr<const void> early_acceptor_;
  std::shared_ptr<const option_list> inherited_;  // Under the engine's lock.
};

}  // namespace rdmasio::detail
