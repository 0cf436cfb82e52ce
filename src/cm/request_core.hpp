#pragma once

#include <functional>
#include <memory>
#include <rdmasio/connection_request.hpp>

#include "cm/managed_id.hpp"
#include "core/core.hpp"

namespace rdmasio::detail {

/// Makes a socket from a request's id and accepts it. It takes the id, unless it throws.
using early_acceptor = std::function<core*(io_engine& engine, std::unique_ptr<managed_id>& id)>;

/// A client that has no answer yet.
///
/// A TCP connect needs no accept, so one thread can make a blocking connect to its own acceptor,
/// and accept afterwards. To allow that, such a client is **accepted ahead**: the request then
/// holds a socket, which goes to whoever takes the request.
class request_core final : public core, public tagged_hook<request_core> {
 public:
  /// Needs the lock, unlike `core_deleter`.
  struct deleter {
    void operator()(request_core* doomed) const noexcept { doomed->destroy(); }
  };
  using pointer = std::unique_ptr<request_core, deleter>;

  /// It can be accepted ahead for as long as `early` lives.
  request_core(io_engine& engine, std::unique_ptr<managed_id> child,
               std::weak_ptr<const early_acceptor> early);

  /// Fills an empty handle. Needs the lock.
  static void hand_out(connection_request& empty, const bound_executor& io, pointer request);

  /// Called at intervals while `client`, an id of the same engine, is in a blocking connect.
  /// Accepts its request ahead if that was unanswered at the last call too. Needs the lock.
  static void accept_ahead_for(io_engine& engine, const managed_id& client);

  /// Throws `wrong_state` if the request is empty: consumed, rejected or moved from.
  static request_core& of(const connection_request& request);
  static const asio::any_io_executor& executor_of(const connection_request& request) {
    of(request);
    return request.io_.executor;
  }

  /// Moves the request to `executor` and, under that engine's lock, lets `take(engine, id)` build a
  /// core from its id. The request is left empty unless `take` throws. It must not have been
  /// accepted ahead.
  template <class Take>
  static core_pointer consume(connection_request& request, const asio::any_io_executor& executor,
                              Take&& take) {
    request_core& self = moved(request, executor);
    core_pointer taker = self.locked([&] {
      self.require_open();
      self.tagged_hook<request_core>::unlink();
      return core_pointer(std::forward<Take>(take)(self.engine(), self.id_));
    });
    request.core_.reset();
    return taker;
  }

  /// Like `consume`, for a request that was accepted ahead; otherwise it returns null. `check` sees
  /// the socket first, under the lock, and may throw.
  static core_pointer take_accepted(connection_request& request,
                                    const asio::any_io_executor& executor,
                                    const std::function<void(core& socket)>& check);

  void reject(asio::const_buffer data);
  void close() override;
  void cancel(operation& /*op*/, asio::cancellation_type /*type*/) override {}

  /// Throws unless it still waits for its answer.
  [[nodiscard]] managed_id& id() const {
    require_open();
    return *id_;
  }

  /// Takes the lock.
  [[nodiscard]] bool holds_socket() {
    return locked([this] { return accepted_ != nullptr; });
  }

  /// False once its device is removed.
  [[nodiscard]] bool is_alive() const noexcept {
    return accepted_ != nullptr || (id_ && id_->state() == cm_state::requested);
  }
  [[nodiscard]] const connection_info& info() const noexcept {
    return accepted_info_ ? *accepted_info_ : id_->info();
  }
  [[nodiscard]] rdma_cm_id* native() const noexcept { return id_ ? id_->native().get() : nullptr; }

 private:
  static request_core& moved(connection_request& request, const asio::any_io_executor& executor);
  void require_open() const;
  void accept_ahead();

  std::unique_ptr<managed_id> id_;  // Null once it is accepted ahead.
  std::weak_ptr<const early_acceptor> early_;
  bool has_kept_client_waiting_ = false;
  core* accepted_ = nullptr;  // Owned.
  std::unique_ptr<const connection_info> accepted_info_;
};

}  // namespace rdmasio::detail
