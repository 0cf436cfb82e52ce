// Each mistake gets an error that names it, and the object works afterwards.
#include <array>

#include "support/link.hpp"

namespace rdmasio::test {
namespace {

struct usable_afterwards : linked {
  usable_afterwards() = default;
  usable_afterwards(const usable_afterwards&) = delete;
  usable_afterwards& operator=(const usable_afterwards&) = delete;
  ~usable_afterwards() {
    std::string arrived;
    client.post_send(asio::buffer("afterwards"));
    server.async_receive(
        [&](error_code, const received& first) { arrived = unpadded(first.data()); });
    io.restart();
    io.run();
    BOOST_TEST(arrived == "afterwards");
  }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(bad_input)

BOOST_FIXTURE_TEST_CASE(a_large_unregistered_buffer, usable_afterwards) {
  const std::string large = pattern(max_unregistered_size + 1);
  BOOST_TEST(is(wait_for(io, client.async_send(asio::buffer(large))), error::unregistered_buffer));
  BOOST_TEST(mentions(client.diagnostics(), "257 bytes; up to 256"));
  const std::array pieces{asio::buffer(large, 200), asio::buffer(large, 200)};
  BOOST_TEST(is(failure_of([&] { client.post_send(pieces); }).code, error::unregistered_buffer));
}

BOOST_FIXTURE_TEST_CASE(a_buffer_of_another_domain, usable_afterwards) {
  const memory_region foreign = protection_domain(client.domain().device()).allocate(1000);
  BOOST_TEST(is(wait_for(io, client.async_send(foreign)), error::foreign_buffer));
  BOOST_TEST(mentions(client.diagnostics(), "another domain"));
  BOOST_TEST(is(failure_of([&] { server.post_receive(foreign); }).code, error::foreign_buffer));
  const std::array mixed{server.domain().allocate(8).slice(0, 8), foreign.slice(0, 8)};
  BOOST_TEST(
      is(failure_of([&] { server.post_receive(mixed); }).code,
         server.capabilities().max_slices > 1 ? error::foreign_buffer : error::too_many_slices));
}

BOOST_FIXTURE_TEST_CASE(a_range_that_does_not_fit, usable_afterwards) {
  const memory_region memory = client.domain().allocate(1000, remote_access::write);
  const std::size_t huge = std::numeric_limits<std::size_t>::max();
  BOOST_TEST(memory.slice(1000, 0).size() == 0U);
  BOOST_TEST(mentions(failure_of([&] { std::ignore = memory.slice(990, 11); }),
                      "11 bytes at offset 990 of 1000"));
  BOOST_TEST(
      is(failure_of([&] { std::ignore = memory.slice(2, huge); }).code, error::out_of_range));
  BOOST_TEST(
      is(failure_of([&] { std::ignore = memory.slice(huge, 2); }).code, error::out_of_range));
  BOOST_TEST(is(wait_for(io, client.async_write(memory, memory.remote().slice(0, 999))),
                error::out_of_range));
  BOOST_TEST(mentions(client.diagnostics(), "1000 bytes do not fit a remote buffer of 999"));
}

BOOST_FIXTURE_TEST_CASE(too_many_slices, usable_afterwards) {
  const std::uint32_t most = client.capabilities().max_slices;
  BOOST_TEST(most == std::min(4U, client.domain().device().capabilities().max_slices));
  const std::vector<memory_slice> slices(most + 1, client.domain().allocate(100));
  BOOST_TEST(is(wait_for(io, client.async_send(slices)), error::too_many_slices));
  BOOST_TEST(mentions(failure_of([&] { server.post_receive(slices); }),
                      std::to_string(most + 1) + " slices; the limit is " + std::to_string(most)));
}

BOOST_FIXTURE_TEST_CASE(a_read_only_destination, usable_afterwards) {
  const std::string constant = "constant";
  const memory_region read_only = client.domain().register_memory(asio::buffer(constant));
  const memory_region theirs = server.domain().allocate(8, remote_access::read);
  BOOST_TEST(
      is(wait_for(io, client.async_read(read_only, theirs.remote())), error::invalid_option));
  BOOST_TEST(mentions(client.diagnostics(), "read-only"));
  BOOST_TEST(is(failure_of([&] { client.post_receive(read_only); }).code, error::invalid_option));
}

BOOST_FIXTURE_TEST_CASE(memory_that_cannot_be_registered_or_shared, usable_afterwards) {
  const protection_domain domain = client.domain();
  error_code ec;
  BOOST_TEST(domain.allocate(0, remote_access::none, ec).size() == 0U);
  BOOST_TEST(is(ec, error::invalid_option));
  BOOST_TEST(domain.register_memory({nullptr, 10}, remote_access::none, ec).size() == 0U);
  BOOST_TEST(is(ec, error::invalid_option));
  BOOST_TEST(domain.allocate(std::size_t{1} << 60U, remote_access::none, ec).size() == 0U);
  BOOST_TEST(is(ec, asio::error::no_memory));
  BOOST_TEST(mentions(failure_of([&] { std::ignore = domain.allocate(8).remote(); }),
                      "remote_access::read"));
  BOOST_TEST(is(failure_of([] { std::ignore = protection_domain().allocate(8); }).code,
                error::wrong_state));
}

BOOST_FIXTURE_TEST_CASE(a_second_handshake_on_a_live_connection, usable_afterwards) {
  const endpoint where = client.remote_endpoint();
  BOOST_TEST(is(wait_for(io, client.async_connect(where)), asio::error::already_connected));
  BOOST_TEST(is(wait_for(io, client.async_resolve(where)), asio::error::already_connected));
  BOOST_TEST(is(wait_for(io, server.async_accept()), error::wrong_state));
}

BOOST_FIXTURE_TEST_CASE(transfers_before_connecting, with_context) {
  connection client(io);
  const error_code not_connected = asio::error::not_connected;
  BOOST_TEST(is(wait_for(io, client.async_send(asio::buffer("early"))), not_connected));
  BOOST_TEST(is(wait_for(io, client.async_receive()), not_connected));
  BOOST_TEST(is(wait_for(io, client.async_fetch_add({}, 1)), not_connected));
  BOOST_TEST(is(wait_for(io, client.async_flush()), not_connected));
  BOOST_TEST(is(wait_for(io, client.async_disconnect()), not_connected));
  BOOST_TEST(is(wait_for(io, client.async_wait_disconnect()), not_connected));
  BOOST_TEST(is(failure_of([&] { client.post_send(asio::buffer("early")); }).code, not_connected));
  BOOST_TEST(mentions(failure_of([&] { std::ignore = client.domain(); }), "async_resolve first"));

  acceptor listener(io);
  BOOST_TEST(is(wait_for(io, listener.async_next_request()), asio::error::bad_descriptor));
  listener.listen(site::here().local);
  outcome first;
  client.async_resolve(listener.local_endpoint(), first.handler());
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint())),
                asio::error::already_started));
  run_until(io, [&] { return first.calls == 1; });
  BOOST_TEST(is(first.code, {}));

  connection server(io);
  run(io, join(client, server));
  BOOST_TEST(client.is_connected());
}

BOOST_FIXTURE_TEST_CASE(options_that_cannot_work, with_context) {
  const auto construct = [this](const connection_options& options) {
    return failure_of([&] { connection(io, options); });
  };
  BOOST_TEST(mentions(construct({.queues = {.send_depth = 0}}), "at least 1"));
  BOOST_TEST(mentions(construct({.parameters = {.retries = 8}}), "retries is 8; it can be 0 to 7"));

  acceptor listener(io, site::here().local);
  const connection_options huge{.queues = {.receive_depth = 100'000'000}};
  connection greedy(io, huge);
  BOOST_TEST(is(wait_for(io, greedy.async_resolve(listener.local_endpoint())),
                error::exceeds_device_limit));
  BOOST_TEST(mentions(greedy.diagnostics(), "100000000; the limit for each is"));

  // A server that cannot build its side still holds the request, and can say why.
  connection client(io);
  outcome connect;
  client.async_connect(listener.local_endpoint(), connect.handler());
  listener.async_next_request([&huge](error_code, connection_request request) {
    BOOST_TEST(is(failure_of([&] { connection(std::move(request), huge); }).code,
                  error::exceeds_device_limit));
    request.reject(asio::buffer("no room"));
    BOOST_TEST(is(failure_of([&] { request.reject(); }).code, error::wrong_state));
  });
  run_until(io, [&] { return connect.calls == 1; });
  BOOST_TEST(unpadded(client.rejection().data()) == "no room");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
