#include "faults/any_socket.hpp"

#include <optional>

#include "support/link.hpp"

namespace rdmasio::test {
namespace {

template <class Socket>
auto options_for(const settings& chosen) {
  if constexpr (std::is_same_v<Socket, connection>) {
    return connection_options{.queues = {.send_depth = chosen.has_small_send_queue ? 4U : 128U,
                                         .receive_depth = chosen.receives},
                              .timeouts = {chosen.timeouts.handshake, chosen.timeouts.close}};
  } else if constexpr (std::is_same_v<Socket, stream>) {
    stream_options options{.timeouts = chosen.timeouts};
    options.send_buffer_size = chosen.has_small_send_queue ? 64 : options.send_buffer_size;
    return options;
  } else {
    return channel_options{.timeouts = chosen.timeouts, .max_buffer_size = chosen.max_buffer_size};
  }
}

template <class Socket>
class common_model : public any_socket::model {
 public:
  common_model(asio::io_context& io, const settings& chosen) : io_(io), chosen_(chosen) { renew(); }

  void wait_disconnect(any_socket::handler done) final { socket->async_wait_disconnect(done); }
  void cancel() final { socket->cancel(); }
  void destroy() final { renew(); }
  [[nodiscard]] bool is_connected() const final { return socket->is_connected(); }
  [[nodiscard]] rdmasio::diagnostics diagnostics() const final { return socket->diagnostics(); }

  std::shared_ptr<Socket> socket;

 protected:
  void renew() { socket = std::make_shared<Socket>(io_, options_for<Socket>(chosen_)); }
  void adopt(connection_request& request) {
    *socket = Socket(io_, std::move(request), options_for<Socket>(chosen_));
  }
  [[nodiscard]] const settings& chosen() const { return chosen_; }

 private:
  asio::io_context& io_;
  settings chosen_;
};

class connection_model final : public common_model<connection> {
 public:
  using common_model::common_model;

  void connect(const endpoint& server, any_socket::handler done) override {
    socket->async_resolve(server, [weak = std::weak_ptr(socket), server, done,
                                   receives = chosen().receives](error_code ec) {
      const std::shared_ptr<connection> link = weak.lock();
      if (!ec) {
        ec = link ? failure_of([&] { post_receives(*link, receives); }).code
                  : asio::error::operation_aborted;
      }
      ec ? done(ec) : link->async_connect(server, done);
    });
  }
  void accept(connection_request request, any_socket::handler done) override {
    adopt(request);
    post_receives(*socket, chosen().receives);
    socket->async_accept(done);
  }
  void give(std::string piece, any_socket::handler done) override {
    const auto bytes = std::make_shared<std::string>(std::move(piece));
    const auto sent = [bytes, done](error_code ec, std::size_t) { done(ec); };
    if (bytes->size() <= 256 || !socket->is_connected()) {
      socket->async_send(asio::const_buffer(asio::buffer(*bytes)), sent);
    } else {
      socket->async_send(put(socket->domain().allocate(bytes->size()), *bytes), sent);
    }
  }
  void take(any_socket::data_handler done) override {
    socket->async_receive([weak = std::weak_ptr(socket), done](error_code ec, const received& got) {
      std::string piece = text_of(got.data());
      if (const auto link = weak.lock(); !ec && link && link->is_connected()) {
        link->post_receive(got.slice());
      }
      done(ec, std::move(piece));
    });
  }
  void close(any_socket::handler done) override { socket->async_disconnect(done); }
  void abort() override { renew(); }
};

template <class Socket>
class socket_model final : public common_model<Socket> {
 public:
  using common_model<Socket>::common_model;
  using common_model<Socket>::socket;

  void connect(const endpoint& server, any_socket::handler done) override {
    socket->async_connect(server, done);
  }
  void accept(connection_request request, any_socket::handler done) override {
    this->adopt(request);
    socket->async_accept(done);
  }
  void give(std::string piece, any_socket::handler done) override {
    give_from(socket, std::make_shared<std::string>(std::move(piece)), done);
  }
  void take(any_socket::data_handler done) override {
    const auto piece = std::make_shared<std::string>(any_socket::largest_piece, '\0');
    const auto taken = [piece, done](error_code ec, std::size_t size) {
      done(ec, piece->substr(0, size));
    };
    if constexpr (std::is_same_v<Socket, stream>) {
      socket->async_read_some(asio::buffer(*piece), taken);
    } else {
      socket->async_receive(asio::buffer(*piece), taken);
    }
  }
  void close(any_socket::handler done) override { socket->async_close(done); }
  void abort() override { socket->abort(); }

 private:
  /// Not `async_write`, which would go on with a stream that has been destroyed meanwhile.
  static void give_from(const std::shared_ptr<Socket>& to, std::shared_ptr<std::string> rest,
                        const any_socket::handler& done) {
    const asio::const_buffer bytes = asio::buffer(*rest);
    const auto given = [weak = std::weak_ptr(to), rest, done](error_code ec, std::size_t size) {
      if (ec || rest->erase(0, size).empty()) {
        done(ec);
      } else if (const auto alive = weak.lock()) {
        give_from(alive, rest, done);
      } else {
        done(asio::error::operation_aborted);
      }
    };
    if constexpr (std::is_same_v<Socket, stream>) {
      to->async_write_some(bytes, given);
    } else {
      to->async_send(bytes, given);
    }
  }
};

template <class Acceptor>
class common_acceptor : public any_acceptor {
 public:
  common_acceptor(asio::io_context& context, const settings& wanted)
      : io(context), chosen(wanted), listener(context) {}

  void async_next_request(std::function<void(error_code, connection_request)> done) final {
    listener.async_next_request(done);
  }
  void close() final { listener.close(); }
  [[nodiscard]] endpoint where() const final { return listener.local_endpoint(); }

  asio::io_context& io;
  settings chosen;
  Acceptor listener;
};

class connection_acceptor final : public common_acceptor<acceptor>,
                                  public std::enable_shared_from_this<connection_acceptor> {
 public:
  using common_acceptor::common_acceptor;

  void accept(handler done) override {
    async_next_request(
        [self = shared_from_this(), done](error_code ec, connection_request request) {
          const any_socket server(self->io, kind::connection, self->chosen);
          if (!ec) {
            const diagnostics refusal =
                failure_of([&] { server->accept(std::move(request), [](error_code) {}); });
            if (refusal.code) {
              self->refusal_ = refusal;
              self->accept(done);
              return;
            }
          }
          done(ec, server);
        });
  }
  [[nodiscard]] diagnostics last_refusal() const override { return refusal_; }

 private:
  diagnostics refusal_;
};

template <class Socket>
class socket_acceptor final : public common_acceptor<basic_acceptor<Socket>> {
 public:
  using common_acceptor<basic_acceptor<Socket>>::common_acceptor;

  void accept(any_acceptor::handler done) override {
    const auto server = std::make_shared<socket_model<Socket>>(this->io, this->chosen);
    this->listener.async_accept(*server->socket,
                                [server, done](error_code ec) { done(ec, any_socket(server)); });
  }
  [[nodiscard]] diagnostics last_refusal() const override { return this->listener.diagnostics(); }
};

}  // namespace

std::ostream& operator<<(std::ostream& out, kind type) {
  return out << std::array{"connection", "stream", "channel"}.at(static_cast<std::size_t>(type));
}

any_socket::any_socket(asio::io_context& io, kind type, const settings& chosen) {
  if (type == kind::connection) {
    model_ = std::make_shared<connection_model>(io, chosen);
  } else if (type == kind::stream) {
    model_ = std::make_shared<socket_model<stream>>(io, chosen);
  } else {
    model_ = std::make_shared<socket_model<channel>>(io, chosen);
  }
}

std::shared_ptr<any_acceptor> any_acceptor::make(asio::io_context& io, kind type,
                                                 const endpoint& where, const settings& chosen,
                                                 const acceptor_options& listening) {
  const auto listen = [&](auto made) -> std::shared_ptr<any_acceptor> {
    made->listener.listen(where, listening);
    return made;
  };
  if (type == kind::connection) {
    return listen(std::make_shared<connection_acceptor>(io, chosen));
  }
  return type == kind::stream ? listen(std::make_shared<socket_acceptor<stream>>(io, chosen))
                              : listen(std::make_shared<socket_acceptor<channel>>(io, chosen));
}

}  // namespace rdmasio::test
