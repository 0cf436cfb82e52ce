#include "rpc/served_client.hpp"

#include <boost/asio/as_tuple.hpp>
#include <rdmasio/timeout.hpp>

#include "rpc/hello_exchange.hpp"
#include "rpc/server_link.hpp"
#include "service/served_socket.hpp"
#include "service/server_core.hpp"

namespace rdmasio::detail::calls {
namespace {

/// A socket whose handler exchanges the hellos, and then spawns the workers that its link needs.
template <class Socket>
class served_client final : public served_socket {
 public:
  served_client(const server_core& owner, std::shared_ptr<server_state> server,
                asio::any_io_executor workers, const connection_label& label, Socket socket)
      : owner_(owner),
        server_(std::move(server)),
        workers_(std::move(workers)),
        label_(label),
        handler_([this](Socket& accepted) { return run(accepted); }),
        socket_(std::move(socket), handler_) {}
  served_client(const served_client&) = delete;
  served_client& operator=(const served_client&) = delete;
  ~served_client() override { end_link({asio::error::operation_aborted}); }

  connection_label count_in(socket_account& account) override {
    label_.number = socket_.count_in(account).number;
    return label_;
  }
  asio::awaitable<void> serve() override { return socket_.serve(); }
  bool close_in_order(std::function<void(error_code)> done) override {
    return socket_.close_in_order(std::move(done));
  }
  void abort() override {
    is_aborted_ = true;
    if (link_) {
      link_->cut_off();
    }
    socket_.abort();
  }
  [[nodiscard]] bool may_have_reported(const error_code& /*code*/) override { return true; }
  [[nodiscard]] diagnostics explanation() const override { return socket_.explanation(); }

 private:
  asio::awaitable<void> run(Socket& socket) {
    if (owner_.is_stopping()) {
      co_return;
    }
    // A client that has the server's hello may send calls, so a stop now has to say goodbye.
    co_await greet(socket);
    co_await asio::this_coro::reset_cancellation_state(asio::enable_partial_cancellation());
    co_await asio::this_coro::throw_if_cancelled(false);
    const bound_executor io = bind_to_engine(socket.get_executor());
    const auto wait = [&](bool until_workers_end) {
      return detail::initiate<>(
          io, asio::as_tuple(asio::deferred),
          [this, until_workers_end](operation& op) { link_->start_wait(op, until_workers_end); });
    };
    for (error_code woken; woken != asio::error::eof;) {
      attend();
      std::tie(woken) = co_await wait(false);
    }
    if (link_->has_failed()) {
      socket_.abort();
    }
    for (error_code woken; woken != asio::error::eof;) {
      attend();
      std::tie(woken) = co_await wait(true);
    }
    if (link_->has_failed()) {
      throw diagnosed_error(link_->ending());
    }
  }

  /// The server's hello goes first, so that a client of another version can say so.
  asio::awaitable<void> greet(Socket& socket) {
    const hello own = server_link::hello_for(server_->options);
    hello::bytes bytes = own.encode();
    co_await async_send_hello(socket, bytes, asio::use_awaitable);
    const auto [outcome, size] = co_await async_receive_hello(
        socket, bytes,
        timeout(server_->options.rdma.timeouts.handshake, asio::as_tuple(asio::use_awaitable)));
    if (is_aborted_) {
      fail(asio::error::operation_aborted, "exchange hellos");
    }
    server_link::client_info client{
        &socket, {received_hello(bytes, outcome, size, side::client), own}, label_, {}};
    if constexpr (std::same_as<Socket, channel>) {
      client.domain = socket.domain();
    }
    core_pointer made;
    make_core<server_link>(made, socket.get_executor(), server_, client);
    link_ = std::static_pointer_cast<server_link>(std::shared_ptr<core>(std::move(made)));
  }

  void attend() noexcept {
    diagnostics shortage = attempt([this] {
      if (owner_.is_stopping()) {
        link_->drain();
      }
      if (link_->needs_worker()) {
        worker::spawn(link_, owner_, workers_, server_->needs_strands);
      }
    });
    if (shortage.code) {
      end_link(std::move(shortage));
    }
  }

  void end_link(diagnostics cause) noexcept {
    if (link_ && !link_->engine().is_abandoned()) {
      const auto held = link_->engine().lock();
      link_->end(std::move(cause));
    }
  }

  const server_core& owner_;
  std::shared_ptr<server_state> server_;
  asio::any_io_executor workers_;
  connection_label label_;
  typename server<Socket>::handler_type handler_;
  served<Socket> socket_;
  std::shared_ptr<server_link> link_;
  bool is_aborted_ = false;
};

}  // namespace

std::unique_ptr<served_socket> open_client(const server_core& owner,
                                           std::shared_ptr<server_state> server,
                                           const asio::any_io_executor& workers,
                                           const asio::any_io_executor& executor, arrival client,
                                           const connection_label& label) {
  const channel_options options = for_calls(server->options.rdma);
  if (auto* const over_tcp = std::get_if<tcp_socket>(&client)) {
    return std::make_unique<served_client<any_stream>>(
        owner, std::move(server), workers, label,
        any_stream(moved_to(executor, std::move(*over_tcp)), {{.timeouts = options.timeouts}}));
  }
  return std::make_unique<served_client<channel>>(
      owner, std::move(server), workers, label,
      open_socket<channel>(executor, std::move(client), options));
}

}  // namespace rdmasio::detail::calls
