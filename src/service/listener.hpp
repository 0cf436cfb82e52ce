#pragma once

#include <functional>
#include <memory>
#include <rdmasio/acceptor.hpp>
#include <string_view>
#include <variant>

#include "service/tcp_socket.hpp"

namespace rdmasio::detail {

/// A client that has no answer yet. Dropping an RDMA one is not the application's refusal.
using arrival = std::variant<connection_request, tcp_socket>;

/// The wildcard, for a TCP client that has gone.
endpoint peer_of(const arrival& client);

/// Refuses `client` in the application's name, unless that has been done. Without `words`, a plain
/// `connection` could not tell it from the stack's refusal. TCP has only a reset.
void refuse(arrival& client, std::string_view words);

/// An acceptor of any type, which listens for as long as it exists.
class listener {
 public:
  using handler = std::function<void(error_code, arrival)>;

  virtual ~listener() = default;
  virtual void async_next(handler on_arrival) = 0;
  virtual void cancel() = 0;
  [[nodiscard]] virtual endpoint local_endpoint() const = 0;
};

using listener_maker = std::unique_ptr<listener> (*)(const boost::asio::any_io_executor&,
                                                     const endpoint&, const acceptor_options&);

std::unique_ptr<listener> make_tcp_listener(const boost::asio::any_io_executor& executor,
                                            const endpoint& local, const acceptor_options& options);

template <class Acceptor>
std::unique_ptr<listener> make_rdma_listener(const boost::asio::any_io_executor& executor,
                                             const endpoint& local,
                                             const acceptor_options& options) {
  struct rdma_listener final : listener {
    explicit rdma_listener(const boost::asio::any_io_executor& on) : acceptor(on) {}

    void async_next(handler on_arrival) override {
      acceptor.async_next_request(std::move(on_arrival));
    }
    void cancel() override { acceptor.cancel(); }
    [[nodiscard]] endpoint local_endpoint() const override { return acceptor.local_endpoint(); }

    Acceptor acceptor;
  };
  auto made = std::make_unique<rdma_listener>(executor);
  made->acceptor.listen(local, options);
  return made;
}

}  // namespace rdmasio::detail
