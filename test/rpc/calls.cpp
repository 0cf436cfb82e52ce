// Requests, replies and errors.
#include "rpc/scenes.hpp"
#include "support/captured_log.hpp"

namespace rdmasio::test {
namespace {

constexpr std::array sizes{std::size_t{0}, std::size_t{1}, std::size_t{257}, (8 * kib) + 1,
                           64 * kib,       (64 * kib) + 1, 256 * kib,        (1024 * kib) + 3};

BOOST_FIXTURE_TEST_SUITE(calls, rpc_scene)

BOOST_AUTO_TEST_CASE(every_size_comes_back_as_a_message_and_into_a_buffer) {
  bool is_aligned = true;
  methods.on("mirror of odd length", [&](rpc::call& call) -> task {
    is_aligned &= std::bit_cast<std::uintptr_t>(call.request().data()) % 8 == 0;
    const message kept = call.take_request();
    BOOST_TEST((call.request().size() == 0U && call.request_size() == kept.size()));
    const std::array<asio::const_buffer, 2> halves{asio::buffer(kept.data(), kept.size() / 2),
                                                   kept.data() + (kept.size() / 2)};
    co_await call.async_reply(halves);
  });
  start();
  for (const std::size_t size : sizes) {
    BOOST_TEST_INFO_SCOPE(size << " bytes");
    const std::string request = pattern(size);
    BOOST_TEST((ask("mirror of odd length", request).text == request));
    std::string reply(size + 1, '-');
    answer sized;
    client->async_call("echo", asio::buffer(request), rpc::into(asio::buffer(reply)),
                       sized.sized_handler());
    BOOST_TEST(is(sized.await(io).code, {}));
    BOOST_TEST((sized.size == size && reply == request + '-'));
  }
  BOOST_TEST(is_aligned);
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(registered_slices_work_on_every_connection) {
  if (is_over_tcp()) {
    start();
    BOOST_TEST(is(wait_for(io, client->async_connect()), {}));
    BOOST_TEST(!client->domain());
    return;
  }
  methods.on(
      "slices",
      [](rpc::call& call) -> task {
        BOOST_TEST(call.request().size() == 0U);
        const memory_region memory = call.domain().allocate(call.request_size() + 1);
        const std::size_t size = co_await call.async_receive(rpc::into(memory));
        const std::array halves{memory.slice(0, size / 2),
                                memory.slice(size / 2, size - (size / 2))};
        co_await call.async_reply(halves);
      },
      rpc::fetch::on_demand);
  start({}, patient, rdma_here() + ',' + tcp_here);
  BOOST_TEST(is(wait_for(io, client->async_connect()), {}));
  rpc::client over_tcp(io, host->local_addresses()[1].to_string(), patient);
  const protection_domain foreign(client->domain().device());
  const std::array<std::tuple<rpc::client*, const char*, protection_domain>, 3> ways{
      {{&*client, "slices", client->domain()},
       {&*client, "slices", foreign},
       {&over_tcp, "echo", client->domain()}}};
  for (const auto& [caller, method, domain] : ways) {
    const memory_region from = domain.allocate(sizes.back());
    const memory_region to = domain.allocate(sizes.back());
    for (const std::size_t size : sizes) {
      const std::string request = pattern(size, static_cast<unsigned>(size));
      answer sized;
      caller->async_call(method, put(from, request), rpc::into(to), sized.sized_handler());
      BOOST_TEST(is(sized.await(io).code, {}));
      BOOST_TEST((text_of(to.slice(0, sized.size).buffer()) == request), size << " bytes");
    }
  }
  BOOST_TEST(failures.empty());
}

BOOST_AUTO_TEST_CASE(a_handler_fetches_a_request_when_it_likes_or_never) {
  methods.on(
      "fetch",
      [](rpc::call& call) -> task {
        std::string bytes(call.request_size(), '-');
        const auto [refusal, needed] =
            co_await call.async_receive(rpc::into(asio::buffer(bytes) + 1), checked);
        BOOST_TEST((refusal == error::message_too_long && needed == bytes.size()));
        co_await call.async_receive(rpc::into(asio::buffer(bytes)));
        BOOST_TEST(is(co_await code_of(call.async_receive(rpc::into(asio::buffer(bytes)))),
                      error::wrong_state));
        co_await call.async_reply(asio::buffer(bytes));
      },
      rpc::fetch::on_demand);
  methods.on(
      "refuse", [](rpc::call& call) -> task { co_return call.fail(413); }, rpc::fetch::on_demand);
  start();
  for (const std::size_t size : {std::size_t{1}, 300 * kib}) {
    BOOST_TEST((ask("fetch", pattern(size)).text == pattern(size)));
    BOOST_TEST(is(ask("refuse", pattern(size)).code, rpc::application_error(413)));
  }
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(calls_are_answered_in_any_order) {
  start();
  std::array<answer, 3> answers;
  const std::array<std::string, 3> requests{"first", "second", "third"};
  for (std::size_t i = 0; i < answers.size(); ++i) {
    client->async_call("hold", asio::buffer(requests.at(i)), answers.at(i).handler());
  }
  run_until(io, [&] { return started.size() == 3; });
  for (const std::size_t i : {2U, 0U, 1U}) {
    BOOST_TEST(answers.at(i).calls == 0);
    release(static_cast<std::size_t>(std::ranges::find(started, requests.at(i)) - started.begin()));
    BOOST_TEST(answers.at(i).await(io).text == requests.at(i));
  }
}

BOOST_AUTO_TEST_CASE(small_calls_overtake_large_requests_and_replies) {
  const std::string large(24 * kib * kib, 'x');
  // From the start of a transfer, each is made as the last ends. They need no handler's turn.
  int small_calls = 0;
  const std::function<void()> call_again = [&] {
    client->async_call("absent", asio::const_buffer(), [&](error_code, message) {
      if (++small_calls % 3 != 0) call_again();
    });
  };
  methods.on("get", [&](rpc::call& call) -> task {
    call_again();
    co_await call.async_reply(asio::buffer(large));
  });
  methods.on(
      "put",
      [&](rpc::call& call) -> task {
        std::string room(call.request_size(), '-');
        call_again();
        co_await call.async_receive(rpc::into(asio::buffer(room)));
        BOOST_TEST(small_calls == 6);
      },
      rpc::fetch::on_demand);
  const channel_options narrow{.max_buffer_size = 256 * kib};
  start({.rdma = narrow}, {.unreachable_timeout = 1h, .connect_timeout = 1h, .rdma = narrow});
  std::string got;
  client->async_call("get", asio::const_buffer(), [&](error_code, message reply) {
    BOOST_TEST(small_calls == 3);
    got = text_of(reply.data());
  });
  run_until(io, [&] { return !got.empty(); });
  BOOST_TEST((got == large));
  BOOST_TEST(is(ask("put", large).code, {}));
}

BOOST_AUTO_TEST_CASE(an_applications_error_brings_its_code_and_its_text) {
  const std::string text = "no\nsuch \x1b[31mkey";
  methods.on("fail", [&](rpc::call& call) -> task {
    BOOST_TEST(is(failure_of([&] { call.fail(0); }).code, error::invalid_option));
    call.fail(-404, text_of(call.request()));
    BOOST_TEST(is(failure_of([&] { call.fail(1); }).code, error::wrong_state));
    BOOST_TEST(is(co_await code_of(call.async_reply(call.request())), error::wrong_state));
  });
  start();
  const answer refused = ask("fail", text);
  BOOST_TEST(is(refused.code, rpc::application_error(-404)));
  BOOST_TEST(refused.text == text);
  BOOST_TEST(ask("fail", pattern(5000)).text == pattern(5000).substr(0, 1024));

  const diagnostics thrown = thrown_by(io, client->async_call("fail", asio::buffer(text)));
  BOOST_TEST(mentions(thrown, "call 'fail' at " + host->local_addresses().to_string()));
  BOOST_TEST(mentions(thrown, "application error -404 (no\\x0asuch \\x1b[31mkey)"));

  std::array<char, 2> room{};
  answer sized;
  client->async_call("fail", asio::buffer(text), rpc::into(asio::buffer(room)),
                     sized.sized_handler());
  BOOST_TEST((sized.await(io).size == 2U && text_of(asio::buffer(room)) == "no"));
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(what_a_handler_throws_stays_at_the_server) {
  methods.on("throw", [](rpc::call& /*call*/) -> task {
    throw std::runtime_error("the password is 1234");
    co_return;
  });
  methods.on("late", [](rpc::call& call) -> task {
    co_await call.async_reply(asio::buffer("fine", 4));
    throw 1;  // NOLINT(hicpp-exception-baseclass): any type must do.
  });
  const captured_log log(io);
  start();
  const diagnostics thrown = thrown_by(io, client->async_call("throw", asio::const_buffer()));
  BOOST_TEST(is(thrown.code, rpc::error::handler_failed));
  BOOST_TEST(!mentions(thrown, "1234"));
  BOOST_TEST(ask("late").text == "fine");
  run_until(io, [&] { return failures.size() == 2; });
  BOOST_TEST((mentions(failures[0], "serve 'throw' to") && mentions(failures[0], "1234")));
  run_until(io, [&] { return log.has("1234"); });
  failures.clear();
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(a_handler_without_an_answer_sends_an_empty_reply) {
  methods.on("note", [&](rpc::call& call) -> task {
    BOOST_TEST(call.method() == "note");
    BOOST_TEST(!call.deadline());
    BOOST_TEST(call.remote_endpoint().address() == site::here().local.address());
    BOOST_TEST(static_cast<bool>(call.domain()) == !is_over_tcp());
    co_return;
  });
  start();
  const answer noted = ask("note", "x");
  BOOST_TEST((!noted.code && noted.text.empty()));
}

BOOST_AUTO_TEST_CASE(an_unknown_method_and_sizes_above_a_limit_fail_that_call_alone) {
  std::vector<error_code> replies;
  methods.on("double", [&](rpc::call& call) -> task {
    const std::array twice{call.request(), call.request()};
    replies.push_back(co_await code_of(call.async_reply(twice)));
  });
  start({.max_request_size = 200 * kib},
        {.max_reply_size = 300 * kib, .unreachable_timeout = 1h, .connect_timeout = 1h});
  BOOST_TEST(is(ask("absent").code, rpc::error::unknown_method));
  BOOST_TEST(is(ask("absent", pattern(100 * kib)).code, rpc::error::unknown_method));
  BOOST_TEST(is(ask("echo", pattern(200 * kib)).code, {}));
  const std::string above = pattern((200 * kib) + 1);
  const diagnostics request = thrown_by(io, client->async_call("echo", asio::buffer(above)));
  BOOST_TEST(is(request.code, rpc::error::request_too_long));
  BOOST_TEST(mentions(request, "204801 bytes; the limit is 204800"));

  BOOST_TEST(is(ask("double", pattern(150 * kib)).code, {}));
  const diagnostics reply =
      thrown_by(io, client->async_call("double", asio::buffer(above, (150 * kib) + 1)));
  BOOST_TEST(is(reply.code, rpc::error::reply_too_long));
  BOOST_TEST(mentions(reply, "307202 bytes; max_reply_size is 307200"));
  run_until(io, [&] { return replies.size() == 2; });
  BOOST_TEST(is(replies[1], rpc::error::reply_too_long));

  for (const std::size_t size : {std::size_t{10}, 100 * kib}) {
    std::string room(size - 1, '-');
    answer sized;
    client->async_call("echo", asio::buffer(above, size), rpc::into(asio::buffer(room)),
                       sized.sized_handler());
    BOOST_TEST(is(sized.await(io).code, rpc::error::reply_too_long));
    BOOST_TEST((sized.size == size && room == std::string(size - 1, '-')));
  }
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_refused_with_their_cause) {
  const auto refuses = [](std::string_view words, const std::function<void()>& use) {
    const diagnostics failure = failure_of(use);
    return failure.code == error::invalid_option && mentions(failure, words);
  };
  BOOST_TEST(refuses("1 to 255 bytes", [&] { methods.on("", echo_request); }));
  BOOST_TEST(refuses("1 to 255 bytes", [&] { methods.on(std::string(256, 'x'), echo_request); }));
  BOOST_TEST(refuses("has a handler already", [&] { methods.on("echo", echo_request); }));
  BOOST_TEST(refuses("handler is empty", [&] { methods.on("none", nullptr); }));
  BOOST_TEST(refuses("max_calls_per_client", [&] { start({.max_calls_per_client = 0}); }));
  BOOST_TEST(refuses("max_calls_per_client", [&] { start({.max_calls_per_client = 65'536}); }));
  BOOST_TEST(refuses("max_calls must", [&] { start({.max_calls = 0}); }));
  BOOST_TEST(refuses("above max_bytes", [&] { start({.max_bytes = 1}); }));
  BOOST_TEST(refuses("4 GiB", [&] { start({.max_request_size = std::size_t{1} << 32U}); }));
  BOOST_TEST(refuses("4 GiB", [&] { rpc::client(io, "a:1", {.max_reply_size = SIZE_MAX}); }));
  BOOST_TEST(refuses("above zero", [&] { rpc::client(io, "a:1", {.unreachable_timeout = 0s}); }));
  BOOST_TEST(refuses("connect_timeout", [&] { rpc::client(io, "a:1", {.connect_timeout = 0s}); }));
  BOOST_TEST(is(failure_of([&] { rpc::client(io, ":1"); }).code, error::malformed_address));

  const std::string longest(255, 'x');
  methods.on(longest, echo_request);
  start();
  BOOST_TEST(ask(longest, pattern(64 * kib)).text.size() == 64 * kib);
  BOOST_TEST(is(ask("").code, error::invalid_option));
  BOOST_TEST(is(ask(longest + 'x').code, error::invalid_option));
}

BOOST_AUTO_TEST_CASE(only_its_operations_keep_a_clients_context_running) {
  std::atomic<bool> is_held = false;
  rpc::service elsewhere;
  elsewhere.on("echo", echo_request).on("hold", [&](rpc::call& call) -> task {
    is_held = true;
    co_await asio::steady_timer(call.get_executor(), 1h).async_wait(asio::use_awaitable);
  });
  const rpc::server remote({.count = 1}, here(), elsewhere);
  rpc::client moved(io, remote.local_addresses(), patient);
  rpc::client caller(std::move(moved));
  io.run();
  BOOST_TEST(!caller.current_server());
  for (const char* const method : {"echo", "hold", "echo"}) {
    answer result;
    asio::cancellation_signal signal;
    caller.async_call(method, asio::buffer("x", 1),
                      asio::bind_cancellation_slot(signal.slot(), result.handler()));
    if (method == std::string_view("hold")) {
      run_until(io, [&] { return is_held.load(); });
      signal.emit(asio::cancellation_type::terminal);
    }
    io.restart();
    io.run();
    BOOST_TEST(result.calls == 1);
  }
  BOOST_TEST((caller.current_server() == remote.local_addresses()[0]));
}

BOOST_AUTO_TEST_CASE(one_address_list_serves_with_and_without_rdma) {
  start({}, patient, rdma_here() + ',' + tcp_here);
  client = std::make_unique<rpc::client>(
      io, (is_over_tcp() ? "rdma://127.0.0.1:1," : "") + host->local_addresses().to_string());
  BOOST_TEST(ask("echo", "x").text == "x");
  BOOST_TEST(client->current_server().value_or(address_list::entry()).scheme ==
             (is_over_tcp() ? scheme::tcp : scheme::rdma));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
