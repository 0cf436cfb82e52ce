#pragma once

#include <memory>
#include <rdmasio/connection_request.hpp>

#include "cm/managed_id.hpp"
#include "core/core.hpp"

namespace rdmasio::detail {

class request_core final : public core {
 public:
  request_core(io_engine& engine, std::unique_ptr<managed_id> child);

  /// Fills an empty handle. Needs the lock.
  static void hand_out(connection_request& empty, const bound_executor& io, io_engine& engine,
                       std::unique_ptr<managed_id> child);

  /// Throws `wrong_state` if the request is empty: consumed, rejected or moved from.
  static request_core& of(const connection_request& request);
  static const asio::any_io_executor& executor_of(const connection_request& request) {
    of(request);
    return request.io_.executor;
  }

  /// Moves the request to `executor` and, under that engine's lock, lets `take(engine, id)` build a
  /// core from its id. The request is left empty unless `take` throws.
  template <class Take>
  static core_pointer consume(connection_request& request, const asio::any_io_executor& executor,
                              Take&& take) {
    request_core& self = moved(request, executor);
    core_pointer taker = self.locked([&] {
      self.require_open();
      return core_pointer(std::forward<Take>(take)(self.engine(), self.id_));
    });
    request.core_.reset();
    return taker;
  }

  void reject(asio::const_buffer data);
  void close() override;
  void cancel(operation& /*op*/, asio::cancellation_type /*type*/) override {}

  [[nodiscard]] managed_id& id() const noexcept { return *id_; }

 private:
  static request_core& moved(connection_request& request, const asio::any_io_executor& executor);
  void require_open() const;

  std::unique_ptr<managed_id> id_;
};

}  // namespace rdmasio::detail
