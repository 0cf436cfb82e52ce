#include <array>

#include <infiniband/verbs.h>

#include "support/duet.hpp"
#include "support/uninterrupted.hpp"

namespace rdmasio::test {
namespace {

// Either side of each limit: Soft-iWARP's inline size, and the most that needs no registration.
constexpr std::array<std::size_t, 9> small_sizes{0, 1, 63, 64, 65, 80, 81, 255, 256};

asio::awaitable<std::string> next_text(connection& from) {
  const received message = co_await from.async_receive();
  std::string text = text_of(message.data());
  from.post_receive(message.slice());
  co_return text;
}

task idle(end& /*self*/) { co_return; }

task expect_pattern_when_told(end& self) {
  co_await self.link.async_receive();
  BOOST_TEST((text_of(self.memory.buffer()) == pattern(end::memory_size)));
}

task echo_until_eof(end& self) {
  for (;;) {
    auto [ec, message] = co_await self.link.async_receive(checked);
    if (ec) {
      BOOST_TEST(is(ec, asio::error::eof));
      co_return;
    }
    // The client's disconnect can overtake the acknowledgement of the last echo.
    const error_code sent =
        co_await code_of(self.link.async_send(message.slice().slice(0, message.size())));
    BOOST_TEST((!sent || sent == asio::error::broken_pipe), sent.message());
    self.link.post_receive(message.slice());
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(two_sided)
BOOST_FIXTURE_TEST_SUITE(transfers, with_context)

BOOST_AUTO_TEST_CASE(unregistered_sends_are_the_callers_again_at_completion) {
  connected_duet(io, echo_until_eof, [](end& self) -> task {
    for (const std::size_t size : small_sizes) {
      std::string message = pattern(size, 1);
      const std::size_t sent = co_await self.link.async_send(asio::buffer(message));
      message.assign(size, '!');
      const std::string echoed = co_await next_text(self.link);
      BOOST_TEST(sent == size);
      BOOST_TEST(echoed == pattern(size, 1));
    }
    co_await self.link.async_disconnect();
  });
}

BOOST_AUTO_TEST_CASE(registered_sends_are_the_callers_again_at_completion) {
  connected_duet(io, echo_until_eof, [](end& self) -> task {
    for (std::size_t size = 1; size <= slot_size; size *= 4) {
      co_await self.link.async_send(put(self.memory, pattern(size, 2)));
      put(self.memory, std::string(size, '!'));
      const std::string echoed = co_await next_text(self.link);
      BOOST_TEST(echoed == pattern(size, 2));
    }
    co_await self.link.async_disconnect();
  });
}

BOOST_AUTO_TEST_CASE(chained_writes_are_the_callers_again_at_completion) {
  connected_duet(io, expect_pattern_when_told, [](end& self) -> task {
    put(self.memory, pattern(end::memory_size));
    const std::size_t block = end::memory_size / 64;
    for (std::size_t offset = 0; offset < end::memory_size; offset += block) {
      const memory_slice part = self.memory.slice(offset, block);
      self.link.async_write(part, self.theirs.slice(offset, block),
                            [part](error_code, std::size_t) {
                              std::fill_n(part.data(), part.size(), std::byte{'!'});
                            });
    }
    co_await self.link.async_flush();
    co_await self.link.async_send(asio::buffer("written"));
  });
}

BOOST_AUTO_TEST_CASE(sends_gather) {
  connected_duet(io, echo_until_eof, [](end& self) -> task {
    for (std::size_t size = 10; size <= 1000; size *= 10) {
      const std::vector<memory_slice> parts{put(self.memory.slice(5000, size), pattern(size, 1)),
                                            memory_slice(), put(self.memory, pattern(size, 2))};
      const error_code ec = co_await code_of(self.link.async_send(parts));
      if (self.link.capabilities().max_slices == 1) {
        BOOST_TEST(is(ec, error::too_many_slices));
        break;
      }
      BOOST_TEST(is(ec, {}));
      const std::string echoed = co_await next_text(self.link);
      BOOST_TEST(echoed == pattern(size, 1) + pattern(size, 2));
    }
    const std::array words{asio::buffer("head ", 5), asio::buffer("body", 4)};
    co_await self.link.async_send(words);
    const std::string echoed = co_await next_text(self.link);
    BOOST_TEST(echoed == "head body");
    co_await self.link.async_disconnect();
  });
}

BOOST_AUTO_TEST_CASE(receives_scatter_and_may_be_empty) {
  connected_duet(
      io,
      [](end& self) -> task {
        const std::array parts{self.memory.slice(900, 4), self.memory.slice(0, 100)};
        const bool can_scatter = self.link.capabilities().max_slices > 1;
        self.link.post_receive(std::span(parts).last(can_scatter ? 2 : 1));
        self.link.post_receive(memory_slice());
        co_await self.meet();
        const received message = co_await self.link.async_receive();
        BOOST_TEST(message.size() == 8U);
        BOOST_TEST(text_of(message.data()) == (can_scatter ? "head" : "headbody"));
        BOOST_TEST(unpadded(parts[1].buffer()) == (can_scatter ? "body" : "headbody"));
        const received empty = co_await self.link.async_receive();
        BOOST_TEST(empty.size() == 0U);
      },
      [](end& self) -> task {
        co_await self.meet();
        co_await self.link.async_send(asio::buffer("headbody", 8));
        co_await self.link.async_send(asio::const_buffer());
      },
      {.receives = 0});
}

BOOST_AUTO_TEST_CASE(writes_and_reads_move_a_megabyte) {
  connected_duet(io, expect_pattern_when_told, [](end& self) -> task {
    const std::string data = pattern(end::memory_size);
    const std::size_t written = co_await self.link.async_write(put(self.memory, data), self.theirs);
    co_await self.link.async_send(asio::buffer("written"));
    const memory_region copy = self.link.domain().allocate(end::memory_size + 10);
    const std::size_t read = co_await self.link.async_read(copy, self.theirs);
    BOOST_TEST(written == end::memory_size);
    BOOST_TEST(read == end::memory_size);
    BOOST_TEST((unpadded(copy.buffer()) == data));
  });
}

BOOST_AUTO_TEST_CASE(small_writes_need_no_registration_and_reads_scatter) {
  connected_duet(io, idle, [](end& self) -> task {
    const std::string data = pattern(200);
    co_await self.link.async_write(asio::buffer(data), self.theirs.slice(7, 200));
    const std::array parts{self.memory.slice(500, 50), self.memory.slice(0, 150)};
    const error_code ec = co_await code_of(self.link.async_read(parts, self.theirs.slice(7, 200)));
    if (self.link.capabilities().max_read_slices == 1) {
      BOOST_TEST(is(ec, error::too_many_slices));
      co_await self.link.async_read(parts[0], self.theirs.slice(7, 50));
      co_await self.link.async_read(parts[1], self.theirs.slice(57, 150));
    }
    BOOST_TEST(text_of(parts[0].buffer()) + text_of(parts[1].buffer()) == data);
  });
}

BOOST_AUTO_TEST_CASE(immediate_data_arrives_or_is_refused) {
  connected_duet(
      io,
      [](end& self) -> task {
        if (self.link.capabilities().immediate_data) {
          const received sent = co_await self.link.async_receive();
          BOOST_TEST(sent.immediate().value_or(0) == 0x01020304U);
          BOOST_TEST(text_of(sent.data()) == "sent");
        }
        if (self.link.capabilities().immediate_writes) {
          const received written = co_await self.link.async_receive();
          BOOST_TEST(written.is_write());
          BOOST_TEST(written.immediate().value_or(0) == 77U);
          BOOST_TEST(written.size() == 7U);
          BOOST_TEST(written.data().size() == 0U);
          BOOST_TEST(unpadded(self.memory.buffer()) == "written");
        }
        const received plain = co_await self.link.async_receive();
        BOOST_TEST(!plain.immediate());
        BOOST_TEST(!plain.is_write());
      },
      [](end& self) -> task {
        const bool is_iwarp = self.link.domain().device().transport() == transport::iwarp;
        const capabilities has = self.link.capabilities();
        BOOST_TEST((is_iwarp || (has.immediate_data && has.immediate_writes)));
        const error_code sent =
            co_await code_of(self.link.async_send(asio::buffer("sent", 4), immediate{0x01020304}));
        const error_code written = co_await code_of(
            self.link.async_write(put(self.memory, "written"), self.theirs, immediate{77}));
        BOOST_TEST(is(sent, has.immediate_data ? error_code() : error::not_supported));
        BOOST_TEST(is(written, has.immediate_writes ? error_code() : error::not_supported));
        co_await self.link.async_send(asio::buffer("plain"));
      });
}

BOOST_AUTO_TEST_CASE(immediate_data_is_big_endian_on_the_wire) {
  connected_duet(
      io,
      [](end& self) -> task {
        for (int left = self.link.capabilities().immediate_writes ? 2 : 0; left != 0; --left) {
          const received written = co_await self.link.async_receive();
          BOOST_TEST(written.immediate().value_or(0) == 0x01020304U);
        }
      },
      [](end& self) -> task {
        if (!self.link.capabilities().immediate_writes) co_return;
        ibv_sge element{std::bit_cast<std::uintptr_t>(self.memory.data()), 1,
                        self.memory.native_handle()->lkey};
        ibv_send_wr raw{};
        raw.wr_id = UINT64_MAX;
        raw.sg_list = &element;
        raw.num_sge = 1;
        raw.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
        raw.imm_data = std::bit_cast<std::uint32_t>(std::array<std::uint8_t, 4>{1, 2, 3, 4});
        raw.wr.rdma = {self.theirs.address, self.theirs.key};
        ibv_send_wr* refused = nullptr;
        BOOST_TEST_REQUIRE(ibv_post_send(self.link.native_queue_pair(), &raw, &refused) == 0);
        co_await self.link.async_write(asio::buffer("1"), self.theirs, immediate{0x01020304});
        co_await self.link.async_flush();
      });
}

BOOST_AUTO_TEST_CASE(a_flush_waits_for_a_small_send_that_has_to_be_sent_again) {
  if (device_here(io).transport() == transport::iwarp) return;
  connected_duet(
      io,
      [](end& self) -> task {
        co_await self.meet();
        post_receives(self.link, 1);
        const received message = co_await self.link.async_receive();
        BOOST_TEST(text_of(message.data()) == "again");
      },
      [](end& self) -> task {
        co_await self.link.async_send(asio::buffer("again", 5));
        const error_code early = co_await code_of(self.link.async_flush(timeout(20ms)));
        BOOST_TEST(is(early, asio::error::timed_out));
        co_await self.meet();
        co_await self.link.async_flush();
      },
      {.receives = 0});
}

BOOST_AUTO_TEST_CASE(atomics_work_or_are_refused) {
  connected_duet(io, idle, [](end& self) -> task {
    const remote_buffer word = self.theirs.slice(64, 8);
    if (!self.link.capabilities().atomics) {
      BOOST_TEST(!self.link.domain().device().name().starts_with("rxe"));
      const error_code ec = co_await code_of(self.link.async_fetch_add(word, 1));
      BOOST_TEST(is(ec, error::not_supported));
      const diagnostics refusal = self.link.diagnostics();
      BOOST_TEST((mentions(refusal, "no atomics") || mentions(refusal, "wrong sums")));
      BOOST_TEST(self.link.is_connected());
      co_return;
    }
    // More at once than there are cells for their results.
    std::vector<std::uint64_t> before;
    for (int i = 0; i < 50; ++i) {
      self.link.async_fetch_add(word, 3,
                                [&](error_code, std::uint64_t old) { before.push_back(old); });
    }
    const std::uint64_t unmatched = co_await self.link.async_compare_swap(word, 1, 2);
    const std::uint64_t matched = co_await self.link.async_compare_swap(word, 150, 1ULL << 40U);
    const std::uint64_t last = co_await self.link.async_fetch_add(word, 0);
    BOOST_TEST_REQUIRE(before.size() == 50U);
    for (std::size_t i = 0; i < before.size(); ++i) {
      BOOST_TEST(before[i] == 3 * i);
    }
    BOOST_TEST(unmatched == 150U);
    BOOST_TEST(matched == 150U);
    BOOST_TEST(last == 1ULL << 40U);
    const error_code odd = co_await code_of(self.link.async_fetch_add(self.theirs.slice(4, 8), 1));
    BOOST_TEST(is(odd, error::misaligned));
  });
}

BOOST_AUTO_TEST_CASE(a_full_queue_makes_posts_wait_in_order) {
  static constexpr unsigned count = 300;
  link_options options{.receives = count};
  options.client.queues.send_depth = 4;
  options.server.queues.receive_depth = count;
  connected_duet(
      io,
      [](end& self) -> task {
        for (unsigned i = 0; i < count; ++i) {
          const received message = co_await self.link.async_receive();
          BOOST_TEST_REQUIRE(text_of(message.data()) == pattern(i, i));
        }
      },
      [](end& self) -> task {
        for (unsigned i = 0; i < count; ++i) {
          const std::string message = pattern(i, i);
          if (i % 2 == 0 && i <= max_unregistered_size) {
            self.link.post_send(asio::buffer(message));
          } else {
            self.link.post_send(put(self.memory.slice(std::size_t{i} * count, i), message));
          }
        }
        co_await self.link.async_flush();
        BOOST_TEST(self.link.counters().sends == count);
        BOOST_TEST(self.link.counters().full_queue_waits > 0U);
      },
      options);
}

BOOST_AUTO_TEST_CASE(more_can_be_lent_than_the_device_holds) {
  link_options options{.receives = 20};
  options.server.queues.receive_depth = 2;
  connected_duet(
      io,
      [](end& self) -> task {
        for (unsigned i = 0; i < 20; ++i) {
          const received message = co_await self.link.async_receive();
          BOOST_TEST(text_of(message.data()) == pattern(10, i));
          co_await self.link.async_send(asio::buffer("next"));
        }
      },
      [](end& self) -> task {
        for (unsigned i = 0; i < 20; ++i) {
          co_await self.link.async_send(put(self.memory, pattern(10, i)));
          co_await self.link.async_receive();
        }
      },
      options);
}

BOOST_AUTO_TEST_CASE(a_flush_waits_for_reads_that_come_before_writes) {
  connected_duet(
      io,
      [](end& self) -> task {
        put(self.memory, pattern(end::memory_size));
        co_await self.meet();
      },
      [](end& self) -> task {
        co_await self.meet();
        const std::size_t block = end::memory_size / 64;
        for (std::size_t offset = 0; offset < end::memory_size; offset += block) {
          self.link.post_read(self.memory.slice(offset, block), self.theirs.slice(offset, block));
        }
        self.link.post_write(asio::const_buffer(), self.theirs);
        co_await self.link.async_flush();
        BOOST_TEST((text_of(self.memory.buffer()) == pattern(end::memory_size)));
      });
}

BOOST_AUTO_TEST_CASE(a_burst_is_chained_and_a_lone_send_is_not_delayed) {
  const uninterrupted batches(io);
  connected_duet(
      io,
      [](end& self) -> task {
        for (int i = 0; i < 101; ++i) {
          co_await self.link.async_receive();
        }
        BOOST_TEST(self.link.counters().receives == 101U);
        BOOST_TEST(self.link.counters().bytes_received == 505U);
      },
      [](end& self) -> task {
        self.link.post_send(asio::buffer("lone"));
        BOOST_TEST(self.link.counters().send_posts == 1U);
        for (int i = 0; i < 100; ++i) {
          co_await self.link.async_send(asio::buffer("many"));
        }
        co_await self.link.async_flush();
        // Without inline data, a chain is only as long as there are cells to copy into.
        const unsigned most = self.link.capabilities().max_inline != 0 ? 6 : 8;
        BOOST_TEST(self.link.counters().send_posts <= most);
        BOOST_TEST(self.link.counters().send_completions <= most);
        BOOST_TEST(self.link.counters().bytes_sent == 505U);
      },
      {.receives = 101});
}

BOOST_AUTO_TEST_CASE(messages_that_have_arrived_can_be_taken_without_waiting) {
  connected_duet(
      io,
      [](end& self) -> task {
        BOOST_TEST(!self.link.try_receive());
        co_await self.meet();
        co_await self.link.async_wait_disconnect();
        const received first = co_await self.link.async_receive();
        BOOST_TEST(unpadded(first.data()) == "first");
        BOOST_TEST(unpadded(self.link.try_receive().value_or(received()).data()) == "second");
        BOOST_TEST(!self.link.try_receive());
      },
      [](end& self) -> task {
        co_await self.meet();
        self.link.post_send(asio::buffer("first"));
        self.link.post_send(asio::buffer("second"));
        co_await self.link.async_disconnect();
      });
}

BOOST_AUTO_TEST_CASE(posted_work_keeps_its_region_alive) {
  connected_duet(io, echo_until_eof, [](end& self) -> task {
    self.link.post_send(put(self.link.domain().allocate(slot_size), pattern(slot_size)));
    const std::string echoed = co_await next_text(self.link);
    BOOST_TEST(echoed == pattern(slot_size));
    co_await self.link.async_disconnect();
  });
}

BOOST_AUTO_TEST_CASE(every_wait_mode_moves_data_and_lets_timers_run) {
  for (const wait_mode mode : {wait_mode::event, wait_mode::adaptive, wait_mode::busy}) {
    configure(io.get_executor(), {.waiting = mode, .busy_limit = 1h});
    const std::uint64_t spins_before = counters_of(io.get_executor()).spins;
    connected_duet(io, echo_until_eof, [](end& self) -> task {
      for (unsigned i = 0; i < 40; ++i) {
        co_await self.link.async_send(put(self.memory, pattern(64, i)));
        const std::string echoed = co_await next_text(self.link);
        BOOST_TEST(echoed == pattern(64, i));
      }
      const auto [ec, nothing] = co_await self.link.async_receive(timeout(5ms, checked));
      BOOST_TEST(is(ec, asio::error::timed_out));
      co_await self.link.async_disconnect();
    });
    const bool spun = counters_of(io.get_executor()).spins > spins_before;
    BOOST_TEST(spun == (mode != wait_mode::event));
  }
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
