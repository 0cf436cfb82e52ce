#pragma once

#include <rdmasio/rejection.hpp>
#include <string>

#include "cm/managed_id.hpp"

namespace rdmasio::detail {

/// What a protocol makes of a handshake's private data: its own header, then the application's.
class handshake_codec {
 public:
  handshake_codec() = default;
  handshake_codec(const handshake_codec&) = delete;
  handshake_codec& operator=(const handshake_codec&) = delete;
  virtual ~handshake_codec() = default;

  /// Why the peer's header will not do, without any of its bytes; empty if it will.
  [[nodiscard]] virtual std::string validate(const connection_info& info) const = 0;

  /// Only if there is no objection.
  [[nodiscard]] virtual asio::const_buffer application_data(const connection_info& info) const = 0;

  /// What is left for the application.
  [[nodiscard]] private_data_limits limits(const connection_info& info) const;

  /// Throws `private_data_too_long`.
  void check_length(const connection_info& info, asio::const_buffer data,
                    std::size_t private_data_limits::* limit, const step_name& step) const;

  /// Rejects a request in words and returns why, unless there is no objection.
  diagnostics reject_if_incompatible(const io_engine& engine, managed_id& request) const;

  /// Rejects a request for the application, so that the client can tell, and gets the exact bytes.
  void reject(managed_id& request, asio::const_buffer data) const;

  /// Undoes `reject`. Any other rejection stays as it is.
  static rejection unwrap(rejection received);

  static bool is_incompatibility(const rejection& received) noexcept;

 private:
  /// The room in a connect or accept that can carry `raw` bytes.
  [[nodiscard]] virtual std::size_t room_in(std::size_t raw) const noexcept = 0;
};

}  // namespace rdmasio::detail
