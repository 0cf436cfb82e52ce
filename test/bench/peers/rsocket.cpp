// rdma-core's rsockets as a contestant, set up as `rstream` does.
//
// With `event` its calls block, and sleep at once if /etc/rdma/rsocket/polling_time holds 0.
// Otherwise they never block, and are repeated.
#include <netdb.h>
#include <netinet/tcp.h>
#include <rdma/rsocket.h>

#include <memory>
#include <system_error>
#include <vector>

#include "harness/blocking.hpp"

namespace rdmasio::bench {
namespace {

template <class Result>
Result checked(Result result, const char* call) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  return result;
}

class owned_rsocket {
 public:
  explicit owned_rsocket(int number) : number_(checked(number, "make an rsocket")) {}
  owned_rsocket(const owned_rsocket&) = delete;
  owned_rsocket& operator=(const owned_rsocket&) = delete;
  ~owned_rsocket() { rclose(number_); }

  operator int() const { return number_; }

 private:
  int number_;
};

class rsocket_link {
 public:
  explicit rsocket_link(const command_line& command)
      : bytes_(command.work.size), flags_(command.mode == waiting::event ? 0 : MSG_DONTWAIT) {
    addrinfo* found = nullptr;
    if (getaddrinfo(command.address.c_str(), std::to_string(command.port).c_str(), nullptr,
                    &found) != 0) {
      throw std::invalid_argument("'" + command.address + "' is no address");
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> where(found, freeaddrinfo);
    auto first = std::make_unique<owned_rsocket>(rsocket(where->ai_family, SOCK_STREAM, 0));
    const int on = 1;
    const int buffer_size = 1 << 19;
    const int inline_size = static_cast<int>(message_size);
    rsetsockopt(*first, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    rsetsockopt(*first, SOL_SOCKET, SO_SNDBUF, &buffer_size, sizeof buffer_size);
    rsetsockopt(*first, SOL_SOCKET, SO_RCVBUF, &buffer_size, sizeof buffer_size);
    rsetsockopt(*first, SOL_RDMA, RDMA_INLINE, &inline_size, sizeof inline_size);
    if (command.side == role::server) {
      checked(rbind(*first, where->ai_addr, where->ai_addrlen), "rbind");
      checked(rlisten(*first, 1), "rlisten");
      announce_listening();
      socket_ = std::make_unique<owned_rsocket>(raccept(*first, nullptr, nullptr));
    } else {
      checked(rconnect(*first, where->ai_addr, where->ai_addrlen), "rconnect");
      socket_ = std::move(first);
      let_accept_finish();
    }
  }

  std::span<std::byte> outgoing(std::size_t size) { return {bytes_.data(), size}; }
  void send(std::size_t size) { move_all(rsend, size); }
  std::span<const std::byte> receive(std::size_t size) {
    move_all(rrecv, size);
    return {bytes_.data(), size};
  }

 private:
  void move_all(auto call, std::size_t size) {
    for (std::size_t done = 0; done < size;) {
      const ssize_t moved = call(*socket_, bytes_.data() + done, size - done, flags_);
      if (moved == 0) {
        throw std::runtime_error("the other end has gone");
      }
      if (moved > 0 || errno != EAGAIN) {
        done += static_cast<std::size_t>(checked(moved, "rsend or rrecv"));
      }
    }
  }

  std::vector<std::byte> bytes_;
  int flags_;
  std::unique_ptr<owned_rsocket> socket_;
};

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  using namespace rdmasio::bench;
  return guarded_main(argc, argv, compete_blocking<rsocket_link>);
}
