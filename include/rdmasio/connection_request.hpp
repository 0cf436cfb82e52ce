#pragma once

#include <boost/asio/buffer.hpp>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/detail/io_object.hpp>
#include <rdmasio/device.hpp>
#include <rdmasio/endpoint.hpp>

struct rdma_cm_id;

namespace rdmasio {

namespace detail {
class request_core;
}

/// A client that waits for an answer. To accept it, make a `stream`, `channel`, `connection` or
/// `cm_id` from it; destroying it rejects the client without data. Once it is accepted or rejected,
/// its queries throw `wrong_state`.
class connection_request : public detail::io_object {
 public:
  /// No request.
  connection_request() = default;

  explicit operator bool() const noexcept { return core_ != nullptr; }

  /// The client's bytes, valid while this request is. From a `channel::acceptor` they have their
  /// exact length; from a plain one, InfiniBand and RoCE pad them with zeros.
  [[nodiscard]] boost::asio::const_buffer private_data() const;
  [[nodiscard]] private_data_limits max_private_data() const;

  [[nodiscard]] endpoint local_endpoint() const;
  [[nodiscard]] endpoint remote_endpoint() const;
  [[nodiscard]] rdmasio::device device() const;

  /// Refuses the client. It does not block. With `private_data_too_long` the request is still open.
  void reject(boost::asio::const_buffer private_data = {});
  void reject(boost::asio::const_buffer private_data, error_code& ec);

  /// The same, completing with `(error_code)` at once, so there is nothing to cancel.
  /// `private_data` is copied at launch.
  template <token_for<> Token = default_token>
  auto async_reject(boost::asio::const_buffer private_data = {}, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, boost::asio::const_buffer data) { start_reject(op, data); }, private_data);
  }

  [[nodiscard]] rdma_cm_id* native_handle() const;

 private:
  friend detail::request_core;

  void start_reject(detail::operation& op, boost::asio::const_buffer private_data);
};

}  // namespace rdmasio
