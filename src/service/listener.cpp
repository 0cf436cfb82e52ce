#include "service/listener.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <rdmasio/channel.hpp>
#include <rdmasio/stream.hpp>

#include "cm/cm_id_core.hpp"
#include "core/blocking_operation.hpp"
#include "core/log.hpp"
#include "core/unique_descriptor.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {
namespace {

/// It has a descriptor of its own, because a context can register each only once.
class tcp_client_wait final : public client_wait {
 public:
  tcp_client_wait(io_engine& engine, blocked_thread& thread, asio::ip::tcp::acceptor& acceptor)
      : engine_(engine),
        executor_(acceptor.get_executor()),
        protocol_(acceptor.local_endpoint().protocol()),
        descriptor_(fcntl(acceptor.native_handle(), F_DUPFD_CLOEXEC, 0), "wait for a TCP client") {
    const auto held = engine.lock();
    watch_.emplace(engine, descriptor_.get(), [&thread] { thread.release(); });
  }
  ~tcp_client_wait() override {
    const auto held = engine_.lock();
    watch_.reset();
  }

  std::optional<arrival> finish() override {
    const int client = ::accept4(descriptor_.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (client < 0) {
      check(errno == EAGAIN || errno == ECONNABORTED || errno == EPROTO ? 0 : -1,
            "accept a TCP client");
      return std::nullopt;
    }
    return adopt_descriptor(executor_, protocol_, client);
  }

 private:
  io_engine& engine_;
  asio::any_io_executor executor_;
  asio::ip::tcp protocol_;
  unique_descriptor descriptor_;
  std::optional<descriptor_watch> watch_;
};

class tcp_listener final : public listener {
 public:
  explicit tcp_listener(asio::ip::tcp::acceptor listening) : acceptor_(std::move(listening)) {
    close_on_exec(acceptor_.native_handle());
  }

  void async_next(handler on_arrival) override {
    acceptor_.async_accept([then = std::move(on_arrival)](error_code outcome, tcp_socket client) {
      if (!outcome) {
        close_on_exec(client.native_handle());
      }
      then(outcome, std::move(client));
    });
  }
  void cancel() override { acceptor_.cancel(); }
  std::unique_ptr<client_wait> begin_wait(io_engine& engine, blocked_thread& thread) override {
    return std::make_unique<tcp_client_wait>(engine, thread, acceptor_);
  }
  [[nodiscard]] endpoint local_endpoint() const override { return acceptor_.local_endpoint(); }

 private:
  asio::ip::tcp::acceptor acceptor_;
};

class request_wait final : public client_wait {
 public:
  request_wait(io_engine& engine, blocked_thread& thread, cm_id_core& source)
      : engine_(engine), op_(thread) {
    const auto held = engine.lock();
    engine.start_blocking(op_, source, [&] { source.requests().take(op_); });
  }
  ~request_wait() override { cancel(); }

  std::optional<arrival> finish() override {
    cancel();
    if (op_.outcome == asio::error::operation_aborted) {
      return std::nullopt;
    }
    op_.report(nullptr);
    return std::move(std::get<0>(op_.results));
  }

 private:
  void cancel() noexcept {
    const auto held = engine_.lock();
    if (op_.owner != nullptr) {
      op_.owner->cancel(op_, asio::cancellation_type::total);
    }
  }

  io_engine& engine_;
  blocking_operation<connection_request> op_;
};

acceptor& requests_of(acceptor& plain) { return plain; }

template <class Socket>
acceptor& requests_of(basic_acceptor<Socket>& of_sockets) {
  return internals::state_of(of_sockets)->requests;
}

template <class Acceptor>
class rdma_listener final : public listener {
 public:
  explicit rdma_listener(Acceptor listening) : acceptor_(std::move(listening)) {}

  void async_next(handler on_arrival) override {
    requests_of(acceptor_).async_next_request(std::move(on_arrival));
  }
  void cancel() override { acceptor_.cancel(); }
  std::unique_ptr<client_wait> begin_wait(io_engine& engine, blocked_thread& thread) override {
    return std::make_unique<request_wait>(engine, thread,
                                          internals::core_of(requests_of(acceptor_)));
  }
  void stop_accepting_ahead() override {
    if constexpr (!std::same_as<Acceptor, acceptor>) {
      internals::state_of(acceptor_)->stop_accepting_ahead();
    }
  }
  [[nodiscard]] endpoint local_endpoint() const override { return acceptor_.local_endpoint(); }

 private:
  Acceptor acceptor_;
};

}  // namespace

endpoint peer_of(const arrival& client) {
  if (const auto* const request = std::get_if<connection_request>(&client)) {
    return request->remote_endpoint();
  }
  error_code gone;
  return std::get<tcp_socket>(client).remote_endpoint(gone);
}

connection_label label_of(const arrival& client) {
  return {.peer = {std::holds_alternative<tcp_socket>(client) ? scheme::tcp : scheme::rdma,
                   peer_of(client)}};
}

void refuse(arrival& client, std::string_view reason) {
  if (auto* const socket = std::get_if<tcp_socket>(&client)) {
    attempt([&] {
      lock_and_log(*io_engine::of(socket->get_executor()), events::rejected, label_of(client));
    });
    reset(*socket);
  } else if (auto& request = std::get<connection_request>(client)) {
    request.reject(asio::buffer(reason));
  }
}

std::unique_ptr<listener> make_listener(asio::ip::tcp::acceptor listening) {
  return std::make_unique<tcp_listener>(std::move(listening));
}

std::unique_ptr<listener> make_listener(acceptor listening) {
  return std::make_unique<rdma_listener<acceptor>>(std::move(listening));
}

template <class Socket>
std::unique_ptr<listener> make_listener(basic_acceptor<Socket> listening) {
  return std::make_unique<rdma_listener<basic_acceptor<Socket>>>(std::move(listening));
}

template std::unique_ptr<listener> make_listener(stream::acceptor listening);
template std::unique_ptr<listener> make_listener(channel::acceptor listening);

}  // namespace rdmasio::detail
