#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rdmasio/detail/body_view.hpp>
#include <rdmasio/detail/initiation.hpp>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/message.hpp>
#include <rdmasio/protection_domain.hpp>
#include <rdmasio/rpc/error.hpp>
#include <rdmasio/rpc/into.hpp>
#include <string_view>
#include <utility>

namespace rdmasio {

namespace detail::calls {
class server_link;
struct served_call;
}  // namespace detail::calls

namespace rpc {

/// One request, as its handler sees it. It is valid until the handler returns. A handler that
/// returns without an answer sends an empty reply.
///
/// Until it has answered, the handler gets terminal cancellation when the client gives the call up,
/// the deadline passes, or the connection ends. The operations below then fail with
/// `operation_aborted`.
class call {
 public:
  using executor_type = boost::asio::any_io_executor;

  call(const call&) = delete;
  call& operator=(const call&) = delete;
  ~call() = default;

  [[nodiscard]] std::string_view method() const noexcept;

  /// The request's bytes, which start on an 8-byte boundary. Empty with `fetch::on_demand`.
  [[nodiscard]] boost::asio::const_buffer request() const noexcept;
  [[nodiscard]] std::size_t request_size() const noexcept;

  /// The same bytes, to keep. `request()` is empty afterwards.
  [[nodiscard]] message take_request() noexcept;

  /// When the client's `timeout` passes, if it gave one.
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> deadline() const noexcept;

  [[nodiscard]] endpoint remote_endpoint() const noexcept;

  /// The domain whose memory this connection moves without a copy. Empty over TCP.
  [[nodiscard]] protection_domain domain() const noexcept;

  /// Puts the request into `destination`, once. Completes with `(error_code, std::size_t)`, the
  /// request's size. It refuses a destination that is too small with `message_too_long`, constant
  /// memory with `invalid_option` and a dma-buf with `not_supported`, and can then be called again.
  /// Terminal and partial cancellation give the request up.
  template <token_for<std::size_t> Token = default_token>
  auto async_receive(into destination, Token&& token = {}) {
    return detail::initiate<std::size_t>(
        *io_, std::forward<Token>(token),
        [this](auto& op, const into& held) { this->start_receive(op, held); },
        std::move(destination));
  }

  /// Answers with any Asio buffer sequence, or registered slices. Completes with `(error_code)`
  /// when `buffers` are the handler's again, which does not show that the client has them. It fails
  /// with `reply_too_long` above the client's limit, `not_supported` for a dma-buf, and
  /// `wrong_state` after another answer. After terminal or partial cancellation, the client gets
  /// `handler_failed` unless it has the whole reply.
  template <source_buffers Buffers, token_for<> Token = default_token>
  auto async_reply(Buffers buffers, Token&& token = {}) {
    return detail::initiate<>(
        *io_, std::forward<Token>(token),
        [this](detail::operation& op, const Buffers& held) {
          detail::visit_body(held, [&](const auto& body) { this->start_reply(op, body); });
        },
        std::move(buffers));
  }

  /// Answers with `application_error(code)` and the first 1,024 bytes of `text`. Throws
  /// `invalid_option` for code 0, and `wrong_state` after another answer.
  void fail(std::int32_t code, std::string_view text = {});

  [[nodiscard]] executor_type get_executor() const noexcept { return io_->executor; }

 private:
  friend detail::internals;

  call(detail::calls::server_link& link, detail::calls::served_call& state,
       const detail::bound_executor& io) noexcept
      : link_(&link), state_(&state), io_(&io) {}

  void start_receive(detail::operation_for<std::size_t>& op, const into& destination);
  void start_reply(detail::operation& op, const detail::body_view& body);

  detail::calls::server_link* link_;
  detail::calls::served_call* state_;
  const detail::bound_executor* io_;
};

}  // namespace rpc
}  // namespace rdmasio
