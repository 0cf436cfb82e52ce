#include "support/duet.hpp"

namespace rdmasio::test {
namespace {

bool is_iwarp(const end& self) {
  return self.link.domain().device().transport() == transport::iwarp;
}

/// The kernel tells the target of a fault in different ways, and Soft-RoCE sometimes not at all.
task outlive_the_peer(end& self) {
  co_await self.link.async_wait_disconnect(checked);
  BOOST_TEST(!self.link.is_connected());
  BOOST_TEST(unpadded(self.memory.buffer()) == "");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(two_sided)
BOOST_FIXTURE_TEST_SUITE(ending, with_context)

BOOST_AUTO_TEST_CASE(a_disconnect_delivers_everything_before_eof) {
  static constexpr unsigned count = 100;
  connected_duet(
      io,
      [](end& self) -> task {
        co_await self.link.async_wait_disconnect();
        for (unsigned i = 0; i < count; ++i) {
          const received message = co_await self.link.async_receive();
          BOOST_TEST_REQUIRE(text_of(message.data()) == pattern(std::size_t{i} * 40, i));
          self.link.post_receive(message.slice());
        }
        const error_code receive = co_await code_of(self.link.async_receive());
        const error_code send = co_await code_of(self.link.async_send(asio::buffer("late")));
        BOOST_TEST(is(receive, asio::error::eof));
        BOOST_TEST(is(send, asio::error::broken_pipe));
        co_await self.link.async_disconnect();
      },
      [](end& self) -> task {
        for (unsigned i = 0; i < count; ++i) {
          self.link.post_send(
              put(self.memory.slice(i * slot_size, slot_size), pattern(std::size_t{i} * 40, i)));
        }
        co_await self.link.async_disconnect();
        BOOST_TEST(!self.link.is_connected());
        co_await self.link.async_disconnect();
      },
      {.receives = count});
}

BOOST_AUTO_TEST_CASE(a_reply_that_asked_for_no_completion_counts_as_delivered) {
  connected_duet(
      io,
      [](end& self) -> task {
        co_await self.link.async_receive();
        co_await self.link.async_send(asio::buffer("reply"));
        co_await self.meet();
        co_await self.link.async_wait_disconnect();
        co_await self.link.async_flush();
        // On iWARP the flush shows only that TCP took the reply, and no read can follow it now.
        const error_code left = co_await code_of(self.link.async_disconnect());
        BOOST_TEST(is(left, is_iwarp(self) ? error::undelivered : error_code()));

        self.link.post_send(asio::buffer("too late"));
        const error_code flushed = co_await code_of(self.link.async_flush());
        BOOST_TEST(is(flushed, error::undelivered));
      },
      [](end& self) -> task {
        co_await self.link.async_send(asio::buffer("request"));
        const received reply = co_await self.link.async_receive();
        BOOST_TEST(unpadded(reply.data()) == "reply");
        co_await self.meet();
        co_await self.link.async_disconnect();
      });
}

BOOST_AUTO_TEST_CASE(both_sides_disconnect_at_once) {
  const auto leave = [](end& self) -> task {
    co_await self.meet();
    const error_code ec = co_await code_of(self.link.async_disconnect());
    BOOST_TEST(is(ec, {}));
  };
  connected_duet(io, leave, leave);
}

BOOST_AUTO_TEST_CASE(the_peer_notices_a_close) {
  connected_duet(
      io,
      [](end& self) -> task {
        const error_code ec = co_await code_of(self.link.async_receive());
        BOOST_TEST(is(ec, asio::error::eof));
        BOOST_TEST(self.link.diagnostics().detail == "the peer disconnected");
      },
      [](end& self) -> task {
        self.link.close();
        co_return;
      });
}

BOOST_AUTO_TEST_CASE(a_disconnect_after_a_read_succeeds_though_the_peer_has_closed_first) {
  connected_duet(
      io,
      [](end& self) -> task {
        co_await self.meet();
        co_await self.link.async_disconnect();
      },
      [](end& self) -> task {
        co_await self.link.async_send(asio::buffer("before the read"));
        co_await self.link.async_read(self.memory.slice(0, 4096), self.theirs);
        co_await self.meet();
        co_await self.link.async_wait_disconnect();
        BOOST_TEST(self.link.diagnostics().detail == "the peer disconnected");
        const error_code ec = co_await code_of(self.link.async_disconnect());
        BOOST_TEST(is(ec, {}));
      });
}

BOOST_AUTO_TEST_CASE(a_message_too_long_for_its_buffer_is_the_first_and_only_cause) {
  connected_duet(
      io,
      [](end& self) -> task {
        for (int again = 0; again < 2; ++again) {
          const error_code ec = co_await code_of(self.link.async_receive());
          BOOST_TEST(is(ec, error::message_too_long));
        }
        const error_code left = co_await code_of(self.link.async_disconnect());
        BOOST_TEST(is(left, error::message_too_long));
        BOOST_TEST(mentions(self.link.diagnostics(), "4096 bytes"));
      },
      [](end& self) -> task {
        self.link.post_send(self.memory.slice(0, slot_size + 1));
        co_await self.link.async_wait_disconnect(checked);
        BOOST_TEST(!self.link.is_connected());
      });
}

BOOST_AUTO_TEST_CASE(a_disconnect_right_after_a_refused_message_reports_it) {
  connected_duet(io, outlive_the_peer, [](end& self) -> task {
    self.link.post_send(self.memory.slice(0, slot_size + 1));
    const error_code ec = co_await code_of(self.link.async_disconnect());
    BOOST_TEST((ec == error::remote_operation_failed || ec == error::undelivered), ec.message());
  });
}

BOOST_AUTO_TEST_CASE(a_post_during_a_disconnect_is_reported_by_the_flush) {
  connected_duet(io, outlive_the_peer, [](end& self) -> task {
    self.link.post_send(self.memory.slice(0, slot_size));
    self.link.async_disconnect(asio::detached);
    self.link.post_send(asio::buffer("too late"));
    const error_code ec = co_await code_of(self.link.async_flush());
    BOOST_TEST(is(ec, error::undelivered));
  });
}

BOOST_AUTO_TEST_CASE(the_largest_time_limits_mean_never) {
  link_options options;
  options.client.timeouts.handshake = options.client.timeouts.disconnect =
      std::chrono::milliseconds::max();
  connected_duet(
      io, outlive_the_peer,
      [](end& self) -> task {
        self.link.post_send(self.memory.slice(0, slot_size));
        const error_code ec =
            co_await code_of(self.link.async_disconnect(timeout(std::chrono::hours::max())));
        BOOST_TEST(is(ec, {}));
      },
      options);
}

BOOST_AUTO_TEST_CASE(a_wrong_key_opens_nothing) {
  connected_duet(io, outlive_the_peer, [](end& self) -> task {
    remote_buffer guess = self.theirs;
    guess.key ^= 0x5a5a00U;
    self.link.post_write(put(self.memory, pattern(1000)), guess);
    const error_code ec = co_await code_of(self.link.async_wait_disconnect());
    // Soft-iWARP only closes the connection.
    BOOST_TEST((ec == error::remote_access_denied || (is_iwarp(self) && !ec)), ec.message());
  });
}

BOOST_AUTO_TEST_CASE(memory_opens_only_for_the_access_it_was_given) {
  connected_duet(
      io,
      [](end& self) -> task {
        const memory_region secret = self.link.domain().allocate(100, remote_access::write);
        put(secret, "secret");
        co_await self.other.exchange(secret.remote());
        co_await outlive_the_peer(self);
      },
      [](end& self) -> task {
        const remote_buffer secret = co_await self.other.exchange(remote_buffer());
        const auto [ec, size] = co_await self.link.async_read(self.memory, secret, checked);
        BOOST_TEST(ec.failed());
        BOOST_TEST((ec == error::remote_access_denied || is_iwarp(self)), ec.message());
        BOOST_TEST(size == 0U);
        BOOST_TEST(unpadded(self.memory.buffer()) == "");
      });
}

BOOST_AUTO_TEST_CASE(a_peer_that_lends_nothing_cannot_hold_up_a_disconnect) {
  link_options options{.receives = 0};
  options.client.timeouts.disconnect = 200ms;
  connected_duet(
      io, outlive_the_peer,
      [](end& self) -> task {
        self.link.post_send(put(self.memory, pattern(1000)));
        if (is_iwarp(self)) {
          // There are no retries: the peer ends the connection.
          co_await self.link.async_wait_disconnect(checked);
          BOOST_TEST(!self.link.is_connected());
          co_return;
        }
        const error_code ec = co_await code_of(self.link.async_disconnect());
        BOOST_TEST(is(ec, error::undelivered));
        BOOST_TEST(mentions(self.link.diagnostics(), "200 ms"));
      },
      options);
}

BOOST_AUTO_TEST_CASE(every_pending_operation_ends_once_when_the_peer_leaves) {
  link_options options;
  options.client.queues.send_depth = 8;
  connected_duet(
      io,
      [](end& self) -> task {
        co_await self.link.async_receive();
        self.link.close();
      },
      [](end& self) -> task {
        std::vector<outcome> sends(100);
        std::vector<outcome> receives(100);
        for (std::size_t i = 0; i < sends.size(); ++i) {
          self.link.async_send(self.memory.slice(0, 1000), sends[i].handler());
          self.link.async_receive(receives[i].handler());
        }
        co_await self.link.async_wait_disconnect(checked);
        co_await self.link.async_flush(checked);
        for (std::size_t i = 0; i < sends.size(); ++i) {
          BOOST_TEST(sends[i].calls == 1);
          BOOST_TEST(receives[i].calls == 1);
          BOOST_TEST(receives[i].code.failed());
        }
      },
      options);
}

BOOST_AUTO_TEST_CASE(after_a_cancelled_read_the_device_leaves_the_buffer_alone) {
  connected_duet(
      io,
      [](end& self) -> task {
        put(self.memory, pattern(end::memory_size));
        co_await self.meet();
        co_await self.link.async_wait_disconnect(checked);
        co_await self.meet();
      },
      [](end& self) -> task {
        co_await self.meet();
        asio::cancellation_signal signal;
        outcome read;
        const std::string mine(end::memory_size, '!');
        self.link.async_read(self.memory, self.theirs,
                             asio::bind_cancellation_slot(signal.slot(), read.handler()));
        signal.emit(asio::cancellation_type::terminal);
        co_await until([&read] { return read.calls == 1; });
        // A read that had finished all the same keeps its result.
        const bool is_whole = text_of(self.memory.buffer()) == pattern(end::memory_size);
        BOOST_TEST((read.code == asio::error::operation_aborted || (!read.code && is_whole)));
        put(self.memory, mine);
        co_await self.meet();
        BOOST_TEST((text_of(self.memory.buffer()) == mine));
        const error_code later = co_await code_of(self.link.async_receive());
        BOOST_TEST(is(later, asio::error::connection_aborted));
      });
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
