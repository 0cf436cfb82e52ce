// What a check uses to play the client or the server.
#pragma once

#include <spdlog/fmt/fmt.h>

#include <boost/asio/steady_timer.hpp>
#include <deque>
#include <functional>
#include <memory>
#include <stdexcept>

#include "selftest/result.hpp"
#include "selftest/site.hpp"
#include "tasks.hpp"
#include "verbs/device_traits.hpp"

namespace rdmasio::command::selftest {

/// Fails the check with this text unless `holds`.
template <class... Values>
void expect(bool holds, fmt::format_string<Values...> format, Values&&... values) {
  if (!holds) throw std::runtime_error(fmt::format(format, std::forward<Values>(values)...));
}

/// A check is one coroutine that both sides run, each with its own `side`. They coordinate by
/// messages that do not go over RDMA.
class side {
 public:
  using message_sender = std::function<void(const std::string&)>;

  side(const asio::any_io_executor& executor, selftest::role part, const site& where,
       message_sender sender);
  side(const side&) = delete;
  side& operator=(const side&) = delete;
  ~side();

  [[nodiscard]] asio::any_io_executor executor() { return arrival_.get_executor(); }
  [[nodiscard]] bool is(selftest::role part) const { return role_ == part; }
  [[nodiscard]] bool is_client() const { return is(role::client); }
  [[nodiscard]] const device_port& port() const { return port_; }
  [[nodiscard]] rdmasio::capabilities capabilities() const;
  [[nodiscard]] const detail::device_traits& traits() const {
    return detail::traits_of(port_.device);
  }
  [[nodiscard]] rdmasio::transport transport() const;

  /// The address to listen on, and the one to connect from if that is not left to routing.
  [[nodiscard]] const endpoint& local() const { return site_.local; }
  [[nodiscard]] std::optional<endpoint> source() const;
  void use_addresses(const endpoint& local, const endpoint& remote);
  [[nodiscard]] bool is_other_side(const endpoint& client) const;

  /// Names what is being done, for the report of a failure.
  void step(std::string text);

  /// Adds to the report of a pass.
  void add_note(const std::string& text) { notes_ = joined(notes_, text); }
  [[nodiscard]] const std::string& notes() const { return notes_; }

  /// Ends the check as not supported, with `otherwise` as the cause, unless both sides can go on.
  task require(bool is_there, std::string_view otherwise);

  /// For a feature that no capability tells of: `error::not_supported` is then no failure.
  void allow_refusal() { may_be_refused_ = true; }

  void tell(const std::string& text) { send_(text); }
  asio::awaitable<std::string> text_from_other();
  asio::awaitable<std::uint64_t> number_from_other();

  /// Returns once the other side has come to the same point.
  task barrier();

  /// A message from the other side has arrived.
  void deliver(std::string text);

  /// A new seed for a pattern. The two sides draw the same ones.
  std::size_t next_seed() { return ++seed_; }

  /// Makes an object that lives until both sides are done, and whose diagnostics explain an error.
  template <class Object, class... Arguments>
  Object& make(Arguments&&... arguments) {
    const auto made = std::make_shared<Object>(std::forward<Arguments>(arguments)...);
    objects_.push_back(made);
    if constexpr (requires { made->diagnostics(); }) {
      diagnostics_.emplace_back([object = made.get()] { return object->diagnostics(); });
    }
    return *made;
  }

  /// For the client: the endpoint whose port the server tells.
  asio::awaitable<endpoint> server_endpoint();

  /// For the server: tells the port of `listener`, and rejects all clients but the other side.
  template <class Acceptor>
  asio::awaitable<connection_request> next_request(Acceptor& listener) {
    tell(std::to_string(listener.local_endpoint().port()));
    for (;;) {
      connection_request request = co_await listener.async_next_request(use_awaitable);
      if (is_other_side(request.remote_endpoint())) co_return request;
      turn_away(request, "not the peer of this selftest");
    }
  }

  /// The result of a check that threw `failure`.
  [[nodiscard]] result explain(const std::exception_ptr& failure) const;

 private:
  [[nodiscard]] diagnostics diagnose(const boost::system::system_error& failure) const;

  selftest::role role_;
  site site_;
  device_port port_;
  message_sender send_;
  asio::steady_timer arrival_;  // Cancelled when a message arrives.
  std::deque<std::string> messages_;
  std::string step_ = "start";
  std::string notes_;
  bool may_be_refused_ = false;
  std::size_t seed_ = 0;
  std::vector<std::shared_ptr<void>> objects_;
  std::vector<std::function<diagnostics()>> diagnostics_;
};

}  // namespace rdmasio::command::selftest
