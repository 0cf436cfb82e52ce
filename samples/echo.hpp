// The protocol of the echo samples. A client gives a token as private data. Once admitted, it sends
// one message at a time, and the server sends each back.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <iomanip>
#include <random>
#include <stdexcept>

#include "common.hpp"

namespace echo {

inline constexpr std::size_t max_message = 65'536;

/// What a client sends: `rounds` messages of each size.
inline constexpr std::array<std::size_t, 4> sizes{1, 64, 4096, max_message};
inline constexpr unsigned rounds = 20;

/// Rejects the request, with a reason, unless it has the token.
inline bool admit(rdmasio::connection_request& request, std::string_view token) {
  const bool has_token = sample::text_of(request.private_data()) == token;
  std::cout << (has_token ? "admitted " : "refused ") << request.remote_endpoint() << '\n';
  if (!has_token) {
    rdmasio::error_code client_has_left;
    request.reject(asio::buffer(std::string_view("wrong token")), client_has_left);
  }
  return has_token;
}

/// Posts the server's receives. While one buffer is being sent back, the next message needs the
/// other.
inline void lend_buffers(rdmasio::connection& client) {
  const rdmasio::memory_region memory = client.domain().allocate(2 * max_message);
  client.post_receive(memory.slice(0, max_message));
  client.post_receive(memory.slice(max_message, max_message));
}

/// Prints the server's reason, if it gave one.
inline void print_refusal(const rdmasio::rejection& rejection) {
  if (rejection.refused_by() == rdmasio::refuser::application) {
    std::cout << "the server refused: " << sample::printable(rejection.data()) << '\n';
  }
}

/// Fills `message` with bytes that differ from round to round.
inline void fill(const rdmasio::memory_slice& message, unsigned round) {
  std::minstd_rand random(round + 1);
  std::generate_n(message.data(), message.size(), [&] { return static_cast<std::byte>(random()); });
}

inline void check(const rdmasio::memory_slice& sent, const rdmasio::received& reply) {
  if (reply.data().size() != sent.size() ||
      std::memcmp(reply.data().data(), sent.data(), sent.size()) != 0) {
    throw std::runtime_error("the echo of " + std::to_string(sent.size()) + " bytes differs");
  }
}

using clock = std::chrono::steady_clock;

inline void print_time(const std::string& what, clock::duration time) {
  std::cout << std::left << std::setw(28) << what << std::right << std::setw(10)
            << std::chrono::duration_cast<std::chrono::microseconds>(time).count() << " us\n";
}

/// Prints the mean.
inline void print_round_trips(std::size_t size, clock::duration total) {
  print_time("round trip of " + std::to_string(size) + " B", total / rounds);
}

inline void print_success() { std::cout << "all " << sizes.size() * rounds << " echoes matched\n"; }

}  // namespace echo
