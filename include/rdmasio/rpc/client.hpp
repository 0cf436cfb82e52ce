#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <rdmasio/address_list.hpp>
#include <rdmasio/channel.hpp>
#include <rdmasio/detail/body_view.hpp>
#include <rdmasio/detail/timed_handler.hpp>
#include <rdmasio/rpc/error.hpp>
#include <rdmasio/rpc/into.hpp>
#include <string_view>
#include <type_traits>
#include <utility>

namespace rdmasio {

namespace detail::calls {

class client_core;

struct call_arguments {
  std::string_view method;
  body_view request;
  std::optional<std::chrono::steady_clock::duration> time_limit;
  const rpc::into* destination = nullptr;
};

}  // namespace detail::calls

namespace rpc {

struct client_options {
  /// Below 4 GiB.
  std::size_t max_reply_size = std::size_t{64} << 20U;

  /// The longest that a call waits while there is no connection. It is then `not_sent`.
  std::chrono::milliseconds unreachable_timeout{10'000};

  /// These are as in `connection_pool_limits`.
  std::chrono::milliseconds connect_timeout{3000};
  std::chrono::milliseconds first_backoff{100};
  std::chrono::milliseconds longest_backoff{5000};

  /// Its `timeouts` apply to TCP too. The protocol overrides `max_message_size`.
  channel_options rdma{};
};

/// Makes any number of calls at once, on one connection to the first of a list of servers that
/// works. It connects when a call needs that, and fails over as a `connection_pool` does. It never
/// sends a request twice. Only its operations keep `run()` alive. All members but destruction and
/// assignment are thread-safe.
class client {
 public:
  using executor_type = boost::asio::any_io_executor;

  /// Throws `invalid_option` or `malformed_address`. Names are looked up at each connect.
  client(const executor_argument& executor, const address_list& servers,
         const client_options& options = {});

  /// The source can then only be destroyed or assigned to.
  client(client&& other) noexcept = default;
  client& operator=(client&& other) noexcept;

  /// Aborts the calls, and closes the connection.
  ~client();

  /// Calls `method`, whose name is copied at launch, with any Asio buffer sequence or registered
  /// slices. Completes with `(error_code, message)`: the reply, an `application_error` and its
  /// text, or an `rpc::error`. It refuses a name without 1 to 255 bytes with `invalid_option`, and
  /// a dma-buf with `not_supported`. The memory must stay valid and unchanged until it completes.
  ///
  /// A `timeout` also gives the server the deadline. That, and terminal or partial cancellation,
  /// ends this call alone, and cancels its handler. Total cancellation stops only a call that has
  /// not been sent. A call whose timeout passes before it is sent is `not_sent`.
  template <source_buffers Buffers, token_for<message> Token = default_token>
  auto async_call(std::string_view method, Buffers request, Token&& token = {}) {
    return detail::launch<message>(calling<message>{{}, this}, std::forward<Token>(token), method,
                                   std::move(request));
  }

  /// The same with the reply in `destination`. Completes with `(error_code, std::size_t)`: the size
  /// of the reply, of as much of an application's text as fits, or that a `reply_too_long` needs.
  /// Constant memory is `invalid_option`.
  template <source_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_call(std::string_view method, Buffers request, into destination, Token&& token = {}) {
    return detail::launch<std::size_t>(calling<std::size_t>{{}, this}, std::forward<Token>(token),
                                       method, std::move(request), std::move(destination));
  }

  /// Completes with `(error_code)` when there is a connection: `timed_out` after
  /// `unreachable_timeout`, or a failure that waiting would not cure, such as `rejected`. Calls do
  /// not need it. Any cancellation loses nothing.
  template <token_for<> Token = default_token>
  auto async_connect(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](detail::operation& op) { start_connect(op); });
  }

  /// The address of the server that calls go to now. Empty without a connection.
  [[nodiscard]] std::optional<address_list::entry> current_server() const;

  /// The domain whose memory that connection moves without a copy. Empty without one, and over TCP.
  [[nodiscard]] protection_domain domain() const;

  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }

 private:
  template <class Result>
  struct calling : detail::rdmasio_object {
    using executor_type = client::executor_type;

    [[nodiscard]] executor_type get_executor() const noexcept { return self->get_executor(); }

    /// `destination` is none or one.
    template <class Handler, class Buffers, class... Into>
    void operator()(Handler&& handler, std::string_view method, const Buffers& request,
                    const Into&... destination) const {
      const auto limit = detail::time_limit_of(handler);
      detail::visit_body(request, [&](const detail::body_view& body) {
        self->start_call(detail::handler_operation<std::decay_t<Handler>, Result>::create(
                             std::forward<Handler>(handler), self->io_),
                         {method, body, limit, &destination...});
      });
    }

    client* self;
  };

  void start_call(detail::operation& op, const detail::calls::call_arguments& arguments);
  void start_connect(detail::operation& op);

  detail::bound_executor io_;
  std::shared_ptr<detail::calls::client_core> core_;
};

}  // namespace rpc
}  // namespace rdmasio
