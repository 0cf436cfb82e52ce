#pragma once

#include <rdmasio/rejection.hpp>
#include <string>

#include "cm/managed_id.hpp"

namespace rdmasio::detail {

/// A protocol's format for a handshake's private data: its own header, then the application's data.
class handshake_codec {
 public:
  handshake_codec() = default;
  handshake_codec(const handshake_codec&) = delete;
  handshake_codec& operator=(const handshake_codec&) = delete;
  virtual ~handshake_codec() = default;

  /// Why the peer's header is invalid, or empty if it is valid. The text quotes none of the peer's
  /// bytes.
  [[nodiscard]] virtual std::string validate(const connection_info& info) const = 0;

  /// The peer's data after the header. Only call this if `validate` found no error.
  [[nodiscard]] virtual asio::const_buffer application_data(const connection_info& info) const = 0;

  /// The private data limits that remain for the application.
  [[nodiscard]] private_data_limits limits(const connection_info& info) const;

  /// Throws `private_data_too_long`.
  void check_length(const connection_info& info, asio::const_buffer data,
                    std::size_t private_data_limits::* limit, const step_name& step) const;

  /// If `validate` fails, rejects the request with a text reason and returns the error. Otherwise
  /// sets this as the request's codec.
  diagnostics reject_if_incompatible(io_engine& engine, managed_id& request) const;

  /// Rejects a request on the application's behalf. A signature and a length let the client
  /// recognise that, and recover exactly `data`.
  void reject(managed_id& request, asio::const_buffer data) const;

  /// Undoes `reject`. Any other rejection stays as it is.
  static rejection unwrap(rejection received);

  static bool is_incompatibility(const rejection& received) noexcept;

 private:
  /// The bytes left for the application in a connect or accept that can carry `raw` bytes.
  [[nodiscard]] virtual std::size_t room_in(std::size_t raw) const noexcept = 0;
};

}  // namespace rdmasio::detail
