#include "service/listener.hpp"

#include "core/failure.hpp"

namespace rdmasio::detail {
namespace {

class tcp_listener final : public listener {
 public:
  tcp_listener(const asio::any_io_executor& executor, const endpoint& local)
      : acceptor_(executor, asio::ip::tcp::endpoint(local)) {}

  void async_next(handler on_arrival) override { acceptor_.async_accept(std::move(on_arrival)); }
  void cancel() override { acceptor_.cancel(); }
  [[nodiscard]] endpoint local_endpoint() const override { return acceptor_.local_endpoint(); }

 private:
  asio::ip::tcp::acceptor acceptor_;
};

}  // namespace

endpoint peer_of(const arrival& client) {
  if (const auto* const request = std::get_if<connection_request>(&client)) {
    return request->remote_endpoint();
  }
  error_code gone;
  return std::get<tcp_socket>(client).remote_endpoint(gone);
}

void refuse(arrival& client, std::string_view reason) {
  if (auto* const socket = std::get_if<tcp_socket>(&client)) {
    reset(*socket);
  } else if (auto& request = std::get<connection_request>(client)) {
    request.reject(asio::buffer(reason));
  }
}

std::unique_ptr<listener> make_tcp_listener(const asio::any_io_executor& executor,
                                            const endpoint& local,
                                            const acceptor_options& /*options*/) {
  return std::make_unique<tcp_listener>(executor, local);
}

}  // namespace rdmasio::detail
