// TLS over a stream, and WebSocket over that.
#include <boost/beast/ssl.hpp>
#include <future>
#include <rdmasio/ssl.hpp>

#include "stream_interop/layers.hpp"

namespace rdmasio::test {
namespace {

namespace ssl = asio::ssl;

constexpr const char* server_name = "example.test";

/// A server with a new self-signed certificate, and a client that trusts only that.
struct with_certificate : with_streams {
  with_certificate() {
    const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
        EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
    const std::unique_ptr<X509, decltype(&X509_free)> owner(X509_new(), X509_free);
    X509* const certificate = owner.get();
    X509_NAME* const name = X509_get_subject_name(certificate);
    BOOST_REQUIRE(X509_NAME_add_entry_by_txt(
        name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>(server_name), -1, -1, 0));
    BOOST_REQUIRE(X509_set_issuer_name(certificate, name));
    BOOST_REQUIRE(X509_gmtime_adj(X509_getm_notBefore(certificate), -3600));
    BOOST_REQUIRE(X509_gmtime_adj(X509_getm_notAfter(certificate), 3600));
    BOOST_REQUIRE(X509_set_pubkey(certificate, key.get()));
    BOOST_REQUIRE(X509_sign(certificate, key.get(), nullptr));

    BOOST_REQUIRE(SSL_CTX_use_certificate(serving.native_handle(), certificate));
    BOOST_REQUIRE(SSL_CTX_use_PrivateKey(serving.native_handle(), key.get()));
    BOOST_REQUIRE(
        X509_STORE_add_cert(SSL_CTX_get_cert_store(trusting.native_handle()), certificate));
    trusting.set_verify_mode(ssl::verify_peer);
    trusting.set_verify_callback(ssl::host_name_verification(server_name));
  }

  template <class Secure>
  void secure(Secure& accepted, Secure& connected) {
    run(io, accepted.async_handshake(ssl::stream_base::server, use_awaitable) &&
                connected.async_handshake(ssl::stream_base::client, use_awaitable));
  }

  ssl::context serving{ssl::context::tls_server};
  ssl::context trusting{ssl::context::tls_client};
};

struct with_tls : with_certificate {
  with_tls() { secure(accepted, connected); }

  ssl::stream<stream> accepted{std::move(server), serving};
  ssl::stream<stream> connected{std::move(client), trusting};
};

template <class Secure>
struct with_secure_websockets : with_certificate {
  with_secure_websockets() {
    secure(accepted.next_layer(), connected.next_layer());
    run(io, shake_hands(accepted, connected));
  }

  websocket::stream<Secure> accepted{std::move(server), serving};
  websocket::stream<Secure> connected{std::move(client), trusting};
};

using over_asio_ssl = with_secure_websockets<ssl::stream<stream>>;
using over_beast_ssl = with_secure_websockets<beast::ssl_stream<stream>>;

/// Reads in pieces. Those that TLS has already decrypted complete through an empty read below.
task expect_bytes(ssl::stream<stream>& at, std::string expected) {
  std::string arrived(expected.size(), '\0');
  for (asio::mutable_buffer rest = asio::buffer(arrived); rest.size() != 0;) {
    rest += co_await at.async_read_some(asio::buffer(rest, 3000), use_awaitable);
  }
  BOOST_TEST((arrived == expected));
}

task expect_transfer(ssl::stream<stream>& from, ssl::stream<stream>& to, std::string bytes) {
  co_await (asio::async_write(from, asio::buffer(bytes), use_awaitable) && expect_bytes(to, bytes));
}

task expect_end(ssl::stream<stream>& at, error_code expected) {
  return expect_error(expect_bytes(at, "?"), expected);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tls, with_tls)

BOOST_AUTO_TEST_CASE(data_crosses_both_ways_at_once) {
  run(io, expect_transfer(connected, accepted, pattern(large, 1)) &&
              expect_transfer(accepted, connected, pattern(large, 2)));
}

BOOST_AUTO_TEST_CASE(a_shutdown_is_the_end_of_the_file) {
  play([this] { return connected.async_shutdown(use_awaitable); },
       [this]() -> task {
         co_await expect_end(accepted, asio::error::eof);
         co_await accepted.async_shutdown(use_awaitable);
       });
}

BOOST_AUTO_TEST_CASE(a_close_without_a_shutdown_is_a_truncation) {
  run(io, expect_transfer(accepted, connected, "the first half"));
  accepted.lowest_layer().close();
  run(io, expect_end(connected, ssl::error::stream_truncated));
}

BOOST_AUTO_TEST_CASE(the_expiry_of_the_stream_applies) {
  connected.lowest_layer().expires_after(20ms);
  run(io, expect_end(connected, asio::error::timed_out));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(secure_websocket)

BOOST_FIXTURE_TEST_CASE(over_asio_a_message_arrives_and_the_client_closes, over_asio_ssl) {
  run(io, expect_delivery(connected, accepted, pattern(large)));
  run(io, expect_clean_close(connected, accepted));
}

BOOST_FIXTURE_TEST_CASE(over_beast_a_message_arrives_and_the_server_closes, over_beast_ssl) {
  run(io, expect_delivery(accepted, connected, pattern(large)));
  run(io, expect_clean_close(accepted, connected));
}

BOOST_FIXTURE_TEST_CASE(a_timeout_closes_the_stream_under_both_layers, over_beast_ssl) {
  run(io, expect_idle_timeout(accepted));
  run(io, expect_error(receive(connected), ssl::error::stream_truncated));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_CASE(tls_works_with_blocking_calls, with_certificate) {
  const std::string text = pattern(large);
  auto served = std::async(std::launch::async, [&] {
    ssl::stream<any_stream> accepted(any_stream(std::move(server)), serving);
    accepted.handshake(ssl::stream_base::server);
    asio::write(accepted, asio::buffer(text));
    accepted.shutdown();
  });
  ssl::stream<stream> connected(std::move(client), trusting);
  connected.handshake(ssl::stream_base::client);
  std::string arrived;
  error_code ending;
  asio::read(connected, asio::dynamic_buffer(arrived), ending);
  BOOST_TEST(is(ending, asio::error::eof));
  BOOST_TEST((arrived == text));
  connected.shutdown();
  served.get();
}

}  // namespace rdmasio::test
