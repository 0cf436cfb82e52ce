// Starting points that the tests on the simulated fabric share.
#pragma once

#include <array>
#include <optional>

#include "fabric/fabric.hpp"
#include "support/link.hpp"

namespace rdmasio::test {

struct simulated_device {
  link_options options() const { return {.address = at(address)}; }

  std::string_view name;
  std::string_view address;
};

inline constexpr simulated_device roce0{"roce0", "192.0.2.1"};
inline constexpr simulated_device roce1{"roce1", "192.0.3.1"};
inline constexpr simulated_device iwarp0{"iwarp0", "198.51.100.1"};
inline constexpr simulated_device cxgb4{"cxgb4_0", "198.51.101.1"};
inline constexpr simulated_device ib0{"ib0", "192.0.4.1"};
inline constexpr simulated_device ib1{"ib1", "198.18.1.1"};
inline constexpr simulated_device mlx5{"mlx5_0", "198.18.2.1"};
inline constexpr simulated_device mlx5_without_ece{"mlx5_1", "198.18.3.1"};
inline constexpr simulated_device bnxt_re{"bnxt_re0", "198.18.4.1"};
inline constexpr simulated_device irdma_roce{"irdma0", "198.18.5.1"};
inline constexpr simulated_device irdma_iwarp{"irdma1", "198.18.6.1"};
inline constexpr simulated_device hns{"hns_0", "198.18.7.1"};
inline constexpr simulated_device erdma{"erdma_0", "198.18.8.1"};
inline constexpr simulated_device mana{"mana_0", "198.18.9.1"};
inline constexpr simulated_device unlisted{"unlisted0", "198.18.10.1"};

/// All but the soft devices.
inline constexpr std::array adapters{ib0,     ib1,        mlx5,        mlx5_without_ece,
                                     bnxt_re, irdma_roce, irdma_iwarp, cxgb4,
                                     hns,     erdma,      mana,        unlisted};

/// Makes the library meet the device as a new one.
inline void plug_in_again(const simulated_device& on, fabric::device_defects defects = {}) {
  fabric::remove_device(on.name);
  devices();
  fabric::add_device(on.name, defects);
  devices();
}

/// Runs whatever is ready, the serving of idle objects included.
inline void serve(asio::io_context& io) {
  const auto work = asio::make_work_guard(io);
  io.restart();
  io.poll();
}

/// Waits for an operation that was launched earlier.
inline error_code result_of(asio::io_context& io, const outcome& pending) {
  run_until(io, [&] { return pending.calls != 0; });
  BOOST_TEST(pending.calls == 1);
  return pending.code;
}

/// The next message, or the error in words.
inline std::string next_message(asio::io_context& io, connection& from) {
  std::optional<std::string> text;
  from.async_receive([&](error_code code, const received& message) {
    text = code ? code.message() : text_of(message.data());
  });
  run_until(io, [&] { return text.has_value(); });
  return text.value_or("");
}

inline bool carries_data(asio::io_context& io, link& ends) {
  ends.client.post_send(asio::buffer("ping", 4));
  return next_message(io, ends.server) == "ping";
}

/// A server that has accepted, and has not heard that the connection is established.
struct unconfirmed {
  unconfirmed(asio::io_context& io, const simulated_device& on, std::size_t receives = 8)
      : listener(io, at(on.address)), client(io), server(io) {
    fabric::hold_cm_events(RDMA_CM_EVENT_ESTABLISHED);
    client.async_connect(listener.local_endpoint(), connected.handler());
    server = connection(next_request(io, listener));
    post_receives(server, receives);
    const std::size_t before = fabric::call_count("rdma_accept");
    server.async_accept(accepted.handler());
    run_until(io, [&] { return fabric::call_count("rdma_accept") > before; });
  }

  outcome connected;
  outcome accepted;
  acceptor listener;
  connection client;
  connection server;
};

}  // namespace rdmasio::test
