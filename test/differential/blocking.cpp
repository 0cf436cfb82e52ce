// Blocking calls and waits on one thread. threads/blocking.cpp has those on several.
#include <boost/beast/core/tcp_stream.hpp>

#include "differential/sockets.hpp"

namespace rdmasio::test {

BOOST_FIXTURE_TEST_SUITE(blocking_calls, clean_slate)

BOOST_AUTO_TEST_CASE(one_thread_can_connect_and_write_before_it_accepts) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    auto listener = listen_here<Socket>(io);
    Socket client(io);
    client.connect(socket_kind<Socket>::address_of(listener));
    write_all(client, "hello");
    client.shutdown(Socket::shutdown_send);
    Socket server = listener.accept();
    echo_until_eof(server);
    server.close();
    std::string back;
    const std::string ending = outcome_of("read", [&](error_code& code) {
      return asio::read(client, asio::dynamic_buffer(back), code);
    });
    return {back, ending};
  });
}

BOOST_AUTO_TEST_CASE(a_connect_needs_no_context_for_the_accept_that_is_pending) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    auto listener = listen_here<Socket>(io);
    transcript seen;
    listener.async_accept([&](error_code code, Socket server) {
      seen = {line("accept", code), read_exactly(server, 5)};
    });
    Socket client(io);
    client.connect(socket_kind<Socket>::address_of(listener));
    write_all(client, "early");
    io.run();
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(an_accept_goes_before_one_whose_context_does_not_run) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    auto listener = listen_here<Socket>(io);
    listener.async_accept([](error_code, Socket) {});
    Socket client(io);
    client.connect(socket_kind<Socket>::address_of(listener));
    write_all(client, "mine");
    Socket server = listener.accept();
    return {read_exactly(server, 4)};
  });
}

BOOST_AUTO_TEST_CASE(they_work_inside_a_handler) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    transcript seen;
    char byte = 0;
    ends.second.async_read_some(asio::buffer(&byte, 1), [&](error_code code, std::size_t size) {
      seen.push_back(line("read", code, size));
      for (unsigned round = 0; round < 300; ++round) {
        const std::string text = pattern(1 + (round * 7), round);
        write_all(ends.second, text);
        write_all(ends.first, read_exactly(ends.first, text.size()));
        seen.push_back(line("same", read_exactly(ends.second, text.size()) == text));
      }
    });
    write_all(ends.first, "x");
    io.run();
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(they_leave_a_pending_read_and_its_buffer_alone) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    std::string pending = "-----";
    outcome read;
    ends.second.async_read_some(asio::buffer(pending), read.handler());
    write_all(ends.first, "first");
    transcript seen{read_exactly(ends.second, 5), pending};
    write_all(ends.first, "later");
    ends.second.wait(Socket::wait_read);
    seen.push_back(pending);
    run_until(io, [&] { return read.calls != 0; });
    seen.push_back(pending);
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_write_has_left_when_it_returns) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context writing;
    unaided_context reading;
    auto listener = listen_here<Socket>(reading);
    auto accepted = std::async(std::launch::async, [&] {
      Socket server = listener.accept();
      write_all(server, read_exactly(server, 2));
      return read_exactly(server, 3000);
    });
    Socket client(writing);
    client.connect(socket_kind<Socket>::address_of(listener));
    write_all(client, "hi");
    transcript seen{read_exactly(client, 2)};
    write_all(client, pattern(3000).substr(0, 10));
    write_all(client, pattern(3000).substr(10));
    seen.push_back(line("same", accepted.get() == pattern(3000)));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(they_are_no_work_for_the_context) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    write_all(ends.first, "x");
    transcript seen{read_exactly(ends.second, 1)};
    io.run();
    seen.push_back(line("stopped", io.stopped()));
    write_all(ends.first, "y");
    seen.push_back(read_exactly(ends.second, 1));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(they_fail_as_a_socket_does) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    std::array<char, 4> data{};
    const auto read = [&](Socket& from) {
      return outcome_of("read",
                        [&](error_code& ec) { return from.read_some(asio::buffer(data), ec); });
    };
    const auto write = [&](Socket& to) {
      return outcome_of("write",
                        [&](error_code& ec) { return to.write_some(asio::buffer(data), ec); });
    };
    Socket closed(io);
    transcript seen{read(closed), write(closed)};
    seen.push_back(outcome_of("wait", [&](error_code& ec) { closed.wait(Socket::wait_read, ec); }));
    seen.push_back(outcome_of("mode", [&](error_code& ec) { closed.non_blocking(true, ec); }));
    seen.push_back(outcome_of(
        "empty", [&](error_code& ec) { return closed.read_some(asio::mutable_buffer(), ec); }));
    seen.push_back(line("empty", ends.first.read_some(asio::mutable_buffer())));
    seen.push_back(line("empty", ends.first.write_some(asio::const_buffer())));
    ends.first.shutdown(Socket::shutdown_send);
    seen.insert(seen.end(), {write(ends.first), read(ends.second), read(ends.second)});
    ends.second.set_option(asio::socket_base::linger(true, 0));
    ends.second.close();
    seen.push_back(read(ends.first));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_socket_that_does_not_block_is_waited_for) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    transcript seen{line("mode", ends.first.non_blocking())};
    ends.first.non_blocking(true);
    seen.push_back(line("mode", ends.first.non_blocking()));
    std::string data(10'000, 'x');
    error_code code;
    ends.first.read_some(asio::buffer(data), code);
    seen.push_back(line("read", code));

    // Polling alone brings the data.
    write_all(ends.second, "abc");
    while (ends.first.read_some(asio::buffer(data), code) == 0) {
    }
    seen.push_back(data.substr(0, 3));

    std::size_t written = 0;
    for (code.clear(); !code;) {
      written += ends.first.write_some(asio::buffer(data), code);
    }
    seen.push_back(line("write", code));
    outcome writable;
    outcome readable;
    ends.first.async_wait(Socket::wait_write, writable.handler());
    ends.first.async_wait(Socket::wait_read, readable.handler());
    read_exactly(ends.second, written);
    run_until(io, [&] { return writable.calls != 0; });
    seen.push_back(line("writable", writable.code, static_cast<std::size_t>(readable.calls)));
    seen.push_back(line("wrote", ends.first.write_some(asio::buffer(data, 1))));
    write_all(ends.second, "z");
    run_until(io, [&] { return readable.calls != 0; });
    asio::socket_base::bytes_readable command;
    ends.first.io_control(command);
    seen.push_back(line("readable", readable.code, command.get()));
    seen.push_back(line("at the mark", ends.first.at_mark()));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_wait_ends_in_every_way_that_a_read_does) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    const auto wait = [&](auto what, const std::function<void()>& meanwhile) {
      outcome ended;
      ends.first.async_wait(what, ended.handler());
      io.restart();
      io.poll();
      const auto early = static_cast<std::size_t>(ended.calls);
      meanwhile();
      run_until(io, [&] { return ended.calls != 0; });
      return line("wait", ended.code, early);
    };
    transcript seen{wait(Socket::wait_read, [&] { ends.first.cancel(); }),
                    wait(Socket::wait_error, [&] { ends.first.cancel(); })};
    seen.push_back(
        line("limit", wait_for(io, ends.first.async_wait(Socket::wait_read, timeout(1ms)))));
    seen.push_back(wait(Socket::wait_error, [&] {
      ends.second.set_option(asio::socket_base::linger(true, 0));
      ends.second.close();
    }));
    ends = socket_pair<Socket>(io);
    seen.push_back(wait(Socket::wait_read, [&] { ends.second.shutdown(Socket::shutdown_send); }));
    seen.push_back(wait(Socket::wait_error, [&] { ends.first.close(); }));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_peek_leaves_the_bytes) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    std::string head(2, '-');
    std::string tail(9, '-');
    const std::array both{asio::buffer(head), asio::buffer(tail)};
    outcome peeked;
    ends.second.async_receive(both, Socket::message_peek, peeked.handler());
    transcript seen{line(
        "sent", wait_for(io, ends.first.async_send(asio::buffer("hello", 5), 0, asio::deferred)))};
    run_until(io, [&] { return peeked.calls != 0; });
    seen.push_back(head + tail);
    seen.push_back(line("peek", ends.second.receive(asio::buffer(tail), Socket::message_peek)));
    seen.push_back(line("read", ends.second.receive(asio::buffer(head))));
    seen.push_back(
        line("rest", wait_for(io, ends.second.async_receive(asio::buffer(tail), asio::deferred))));
    seen.push_back(head + tail);

    // These bytes lie in both halves of a stream's receive buffer.
    const std::string text = pattern(70'000);
    ends.second.set_option(asio::socket_base::receive_buffer_size(200'000));
    for (std::size_t sent = 0; sent != text.size();) {
      sent += ends.first.send(asio::buffer(asio::buffer(text) + sent, 7000));
    }
    std::string copy(text.size(), '-');
    while (ends.second.receive(asio::buffer(copy), Socket::message_peek) != text.size()) {
    }
    seen.push_back(line("same", copy == text && read_exactly(ends.second, text.size()) == text));
    return seen;
  });
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
BOOST_AUTO_TEST_CASE(null_buffers_ask_for_a_wait) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    const auto read = ends.second.async_read_some(asio::null_buffers(), timeout(1ms));
    transcript seen{line("nothing", wait_for(io, read))};
    write_all(ends.first, "x");
    seen.push_back(line("blocking", ends.second.read_some(asio::null_buffers())));
    seen.push_back(line("available", ends.second.available()));
    return seen;
  });
}
#pragma GCC diagnostic pop

BOOST_AUTO_TEST_CASE(an_expiry_is_for_asynchronous_operations_as_in_beast) {
  const auto play = [](auto& expired, auto& peer) {
    expired.expires_after(0s);
    write_all(expired, "ping");
    write_all(peer, read_exactly(peer, 4));
    return read_exactly(expired, 4);
  };
  expect_same_everywhere([&]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    std::conditional_t<std::is_same_v<Socket, tcp_socket>, boost::beast::tcp_stream, Socket> outer(
        std::move(ends.first));
    transcript seen{play(outer, ends.second), line("open", outer.socket().is_open())};
    Socket released = outer.release_socket();
    write_all(ends.second, "x");
    char byte = 0;
    seen.push_back(line("released", wait_for(io, released.async_read_some(asio::buffer(&byte, 1),
                                                                          asio::deferred))));
    seen.push_back(line("open", outer.socket().is_open()));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(out_of_band_data_is_refused) {
  unaided_context io;
  socket_pair<stream> ends(io);
  const diagnostics refusal =
      failure_of([&] { ends.first.send(asio::buffer("x", 1), stream::message_out_of_band); });
  BOOST_TEST(is(refusal.code, asio::error::operation_not_supported));
  BOOST_TEST(mentions(refusal, "flags"));
  char byte = 0;
  const auto receive =
      ends.second.async_receive(asio::buffer(&byte, 1), stream::message_out_of_band);
  BOOST_TEST(is(wait_for(io, receive), asio::error::operation_not_supported));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
