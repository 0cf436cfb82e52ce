#pragma once

#include <rdmasio/rejection.hpp>
#include <string>

#include "cm/managed_id.hpp"

namespace rdmasio::detail {

/// What a protocol makes of a handshake's private data: its own header, then the application's.
class dialect {
 public:
  dialect() = default;
  dialect(const dialect&) = delete;
  dialect& operator=(const dialect&) = delete;
  virtual ~dialect() = default;

  /// Why the peer's header will not do, without any of its bytes; empty if it will.
  [[nodiscard]] virtual std::string objection_to(const id_facts& facts) const = 0;

  /// Only if there is no objection.
  [[nodiscard]] virtual asio::const_buffer application_data(const id_facts& facts) const = 0;

  /// What is left for the application.
  [[nodiscard]] private_data_limits limits(const id_facts& facts) const;

  /// Throws `private_data_too_long`.
  void check_length(const id_facts& facts, asio::const_buffer data,
                    std::size_t private_data_limits::* limit, const step_name& step) const;

  /// Rejects a request in words and returns why, unless there is no objection.
  diagnostics turn_away_stranger(const loop& where, managed_id& request) const;

  /// Rejects a request for the application, so that the client can tell, and gets the exact bytes.
  void reject(managed_id& request, asio::const_buffer data) const;

  /// Undoes `reject`. Any other rejection stays as it is.
  static rejection unwrap(rejection received);

  static bool is_objection(const rejection& received) noexcept;

 private:
  /// The room in a connect or accept that can carry `raw` bytes.
  [[nodiscard]] virtual std::size_t room_in(std::size_t raw) const noexcept = 0;
};

}  // namespace rdmasio::detail
