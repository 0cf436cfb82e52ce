#pragma once

#include <functional>
#include <memory>
#include <rdmasio/acceptor.hpp>
#include <string_view>
#include <variant>

#include "service/tcp_socket.hpp"

namespace rdmasio::detail {

/// A client that is neither accepted nor rejected yet. Destroying an RDMA request does not count as
/// a rejection by the application.
using arrival = std::variant<connection_request, tcp_socket>;

/// The client's address, or the wildcard address if a TCP client has already disconnected.
endpoint peer_of(const arrival& client);

/// Rejects `client` on behalf of the application, unless it is rejected already. Without a
/// `reason`, a plain `connection` could not tell this from a rejection by the stack. A TCP client
/// is only reset.
void refuse(arrival& client, std::string_view reason);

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
