#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/socket_base.hpp>
#include <rdmasio/detail/launch.hpp>
#include <rdmasio/detail/socket_option.hpp>
#include <rdmasio/detail/with_error_code.hpp>
#include <rdmasio/endpoint.hpp>

namespace rdmasio {

// `Derived` has `set_erased`, `get_erased` and `set_non_blocking`, which throw, and
// `is_non_blocking` and `option_protocol`. Its `wait_for` blocks, and throws if given no
// `error_code`.

/// What streams and acceptors both have of Asio's interface: the names of `socket_base`, options,
/// and the calls that are the same for both.
template <class Derived>
class option_members : public boost::asio::socket_base, public detail::rdmasio_object {
 public:
  using protocol_type = boost::asio::ip::tcp;
  using endpoint_type = protocol_type::endpoint;

  /// Take Asio's options, and any other that `setsockopt` could; docs/streams.md lists what each
  /// does. They fail with `bad_descriptor` unless it is open, `no_protocol_option` for an option
  /// that is unknown, and `not_supported` for a value that cannot take effect.
  template <class Option>
  void set_option(const Option& option) {
    self().set_erased(detail::socket_option::from(option, self().option_protocol()));
  }
  template <class Option>
  error_code set_option(const Option& option, error_code& ec) {
    return detail::returning_error_code(ec, [&] { set_option(option); });
  }
  template <class Option>
  void get_option(Option& option) const {
    const protocol_type protocol = self().option_protocol();
    detail::socket_option erased = detail::socket_option::from(option, protocol);
    self().get_erased(erased);
    erased.copy_to(option, protocol);
  }
  template <class Option>
  error_code get_option(Option& option, error_code& ec) const {
    return detail::returning_error_code(ec, [&] { get_option(option); });
  }

  /// While it is set, a blocking accept, read, write or wait is `would_block` instead of waiting.
  void non_blocking(bool mode) { self().set_non_blocking(mode); }
  error_code non_blocking(bool mode, error_code& ec) {
    return detail::returning_error_code(ec, [&] { non_blocking(mode); });
  }
  [[nodiscard]] bool non_blocking() const { return self().is_non_blocking(); }

  /// The blocking twin of `async_wait`.
  void wait(wait_type what) { self().wait_for(what, nullptr); }
  error_code wait(wait_type what, error_code& ec) {
    self().wait_for(what, &ec);
    return ec;
  }

  /// The twins of the calls that throw.
  error_code open(const protocol_type& protocol, error_code& ec) {
    return detail::returning_error_code(ec, [&] { self().open(protocol); });
  }
  error_code bind(const endpoint& local, error_code& ec) {
    return detail::returning_error_code(ec, [&] { self().bind(local); });
  }

 private:
  friend Derived;
  template <class>
  friend class socket_members;
  template <class, class>
  friend class acceptor_members;

  option_members() = default;
  ~option_members() = default;

  [[nodiscard]] Derived& self() noexcept { return static_cast<Derived&>(*this); }
  [[nodiscard]] const Derived& self() const noexcept { return static_cast<const Derived&>(*this); }
};

}  // namespace rdmasio
