// The blocking calls of a `stream` as a contestant. No context runs.
#include "harness/blocking.hpp"

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <rdmasio/context.hpp>
#include <rdmasio/stream.hpp>
#include <vector>

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;

class stream_link {
 public:
  explicit stream_link(const command_line& command) : bytes_(command.work.size) {
    configure(io_, {.waiting = static_cast<wait_mode>(command.mode)});
    const endpoint where(asio::ip::make_address(command.address), command.port);
    if (command.side == role::server) {
      stream::acceptor listener(io_, where);
      announce_listening();
      listener.accept(socket_);
    } else {
      socket_.connect(where);
    }
  }

  std::span<std::byte> outgoing(std::size_t size) { return {bytes_.data(), size}; }
  void send(std::size_t size) { asio::write(socket_, asio::buffer(bytes_, size)); }
  std::span<const std::byte> receive(std::size_t size) {
    return {bytes_.data(), asio::read(socket_, asio::buffer(bytes_, size))};
  }

 private:
  std::vector<std::byte> bytes_;
  asio::io_context io_{1};
  stream socket_{io_};
};

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  using namespace rdmasio::bench;
  return guarded_main(argc, argv, compete_blocking<stream_link, true>);
}
