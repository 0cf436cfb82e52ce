// One-sided work on a channel: batches, their notices, flushes, and giving up one request.
#include "channel/ends.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t page = 8192;
constexpr std::size_t pages = 128;  // Four times what a channel posts at first.
constexpr std::size_t cache_size = pages * page;

/// Local page `i` and remote page `pages - 1 - i`.
std::vector<piece> reversing(const memory_slice& local, const remote_buffer& remote) {
  std::vector<piece> pieces;
  pieces.reserve(pages);
  for (std::size_t i = 0; i < pages; ++i) {
    pieces.push_back({local.slice(i * page, page), remote.slice((pages - 1 - i) * page, page)});
  }
  return pieces;
}

std::string reversed(const std::string& text) {
  std::string result;
  for (std::size_t i = pages; i-- != 0;) {
    result += text.substr(i * page, page);
  }
  return result;
}

/// A handler that keeps the count as well.
struct counted : outcome {
  auto counting_handler() {
    return asio::bind_cancellation_slot(stop.slot(), [this](error_code result, std::size_t value) {
      count = value;
      handler()(result);
    });
  }

  asio::cancellation_signal stop;
  std::size_t count = 0;
};

/// The client has a cache, and the server has granted it a range for each of three requests.
struct with_requests : with_channel {
  struct request {
    memory_region target;
    memory_window window;
    remote_buffer remote;
    counted result;
  };

  with_requests() {
    put(cache, text);
    for (request& each : requests) {
      each.target = server.domain().allocate(cache_size);
      each.window = server.grant(each.target, remote_access::read | remote_access::write);
      each.remote = hand_over(io, *this, each.window);
    }
  }

  void write(std::size_t i) {
    client.async_write_batch(reversing(cache, requests.at(i).remote), asio::buffer(&names[i], 1),
                             requests.at(i).result.counting_handler());
  }
  error_code result(std::size_t i) {
    const outcome& pending = requests.at(i).result;
    return result_of(io, {&pending, 1});
  }
  [[nodiscard]] bool has_landed(std::size_t i) const {
    return text_of(requests.at(i).target.buffer()) == reversed(text);
  }

  static constexpr std::string_view names = "abc";
  std::string text = pattern(cache_size);
  memory_region cache = client.domain().allocate(cache_size);
  std::array<request, 3> requests;
};

BOOST_FIXTURE_TEST_SUITE(two_sided, with_context)

BOOST_AUTO_TEST_CASE(scattered_pages_are_written_and_read_and_each_notice_follows_its_pages) {
  channel_duet(
      io,
      [](channel& self, cue&) -> task {
        const memory_region memory = self.domain().allocate(cache_size);
        memory_window open = self.grant(memory, remote_access::read | remote_access::write);
        const auto encoded = open.remote().encode();
        co_await self.async_send(asio::buffer(encoded));
        const message written = co_await self.async_receive();
        BOOST_TEST(text_of(written.data()) == "written");
        BOOST_TEST((text_of(memory.buffer()) == reversed(pattern(cache_size))));
        const message read = co_await self.async_receive();
        BOOST_TEST(read.size() == 0U);
        co_await self.async_revoke(std::move(open));
      },
      [](channel& self, cue&) -> task {
        const message key = co_await self.async_receive();
        const memory_region memory = self.domain().allocate(cache_size);
        const std::vector<piece> plan =
            reversing(put(memory, pattern(cache_size)), remote_buffer::decode(key.data()));
        const std::size_t written =
            co_await self.async_write_batch(plan, asio::buffer("written", 7));
        BOOST_TEST(written == pages);
        put(memory, std::string(cache_size, 'x'));
        const std::size_t read = co_await self.async_read_batch(plan, asio::const_buffer());
        BOOST_TEST(read == pages);
        BOOST_TEST((text_of(memory.buffer()) == pattern(cache_size)));
      });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(batches, with_requests)

BOOST_AUTO_TEST_CASE(a_message_passes_them_and_each_notice_comes_before_the_later_pages) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    write(i);
  }
  const std::uint64_t before = client.counters().bytes_sent;
  client.async_send(asio::buffer("urgent", 6), asio::detached);
  BOOST_TEST(before < cache_size / 2, "only a window of them is ahead of it");
  BOOST_TEST(next_text(io, server) == "urgent");
  for (std::size_t i = 0; i < requests.size(); ++i) {
    BOOST_TEST(next_text(io, server) == names.substr(i, 1));
    BOOST_TEST(has_landed(i));
    BOOST_TEST(is(result(i), {}));
    BOOST_TEST(requests.at(i).result.count == pages);
  }
}

BOOST_AUTO_TEST_CASE(one_bad_piece_stops_all_of_them_and_is_named) {
  const memory_region foreign = protection_domain(client.domain().device()).allocate(page);
  const memory_region constant = client.domain().register_memory(asio::buffer(std::as_const(text)));
  const auto with = [&](const piece& last) {
    std::vector<piece> pieces = reversing(cache, requests[0].remote);
    pieces.push_back(last);
    return pieces;
  };
  const remote_buffer small = requests[0].remote.slice(0, 10);
  const counters before = client.counters();
  BOOST_TEST(is(wait_for(io, client.async_write_batch(with({foreign, requests[0].remote}))),
                error::foreign_buffer));
  BOOST_TEST(is(wait_for(io, client.async_read_batch(with({constant, requests[0].remote}))),
                error::invalid_option));
  BOOST_TEST(is(wait_for(io, client.async_read_batch(with({cache, small}))), error::out_of_range));
  BOOST_TEST(is(wait_for(io, client.async_write_batch(with({cache, small}), asio::buffer(names))),
                error::out_of_range));
  BOOST_TEST(mentions(client.diagnostics(), "piece 128"));
  BOOST_TEST(client.counters().writes + client.counters().reads == before.writes + before.reads);
  round_trip(io, client, server);
}

BOOST_AUTO_TEST_CASE(an_empty_one_sends_only_its_notice) {
  BOOST_TEST(is(wait_for(io, client.async_write_batch({}, asio::buffer(names))), {}));
  const std::array nothing{piece{{}, requests[0].remote}};
  BOOST_TEST(is(wait_for(io, client.async_read_batch(nothing)), {}));
  BOOST_TEST(next_text(io, server) == names);
}

BOOST_AUTO_TEST_CASE(the_sender_gives_one_up_and_keeps_the_rest) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    write(i);
  }
  requests[0].result.stop.emit(asio::cancellation_type::terminal);
  requests[1].result.stop.emit(asio::cancellation_type::total);
  BOOST_TEST(is(result(0), asio::error::operation_aborted));
  BOOST_TEST(is(result(1), asio::error::operation_aborted));
  BOOST_TEST(is(result(2), {}));
  BOOST_TEST(next_text(io, server) == "c");
  BOOST_TEST(has_landed(2));

  const std::size_t done = requests[0].result.count * page;
  BOOST_TEST(done < cache_size);
  BOOST_TEST((text_of(requests[0].target.buffer()) ==
              std::string(cache_size - done, '\0') + reversed(text).substr(cache_size - done)));
  BOOST_TEST(requests[1].result.count == 0U);
}

BOOST_AUTO_TEST_CASE(total_cancellation_leaves_one_that_has_begun) {
  write(0);
  run_until(io, [&] { return client.counters().bytes_sent >= page; });
  requests[0].result.stop.emit(asio::cancellation_type::total);
  BOOST_TEST(is(result(0), {}));
  BOOST_TEST(next_text(io, server) == "a");
}

BOOST_AUTO_TEST_CASE(the_receiver_takes_one_grant_back_and_keeps_the_rest) {
  std::vector<counted> long_request(40);
  const std::vector<piece> plan = reversing(cache, requests[0].remote);
  for (counted& each : long_request) {
    client.async_write_batch(plan, each.handler());
  }
  write(0);
  write(1);
  BOOST_TEST(is(wait_for(io, server.async_revoke(std::move(requests[0].window))), {}));
  put(requests[0].target, std::string(cache_size, 'x'));

  BOOST_TEST(is(result(0), error::remote_access_denied));
  BOOST_TEST(mentions(client.diagnostics(), "revoked"));
  BOOST_TEST(is(result(1), {}));
  BOOST_TEST(next_text(io, server) == "b");
  BOOST_TEST(has_landed(1));
  BOOST_TEST((text_of(requests[0].target.buffer()) == std::string(cache_size, 'x')));
}

BOOST_AUTO_TEST_CASE(a_grant_that_is_used_after_it_was_taken_back_is_refused_without_harm) {
  BOOST_TEST(is(wait_for(io, server.async_revoke(std::move(requests[0].window))), {}));
  write(0);
  BOOST_TEST(is(result(0), error::remote_access_denied));
  BOOST_TEST(
      is(wait_for(io, client.async_read(cache, requests[0].remote)), error::remote_access_denied));
  round_trip(io, client, server);
}

BOOST_AUTO_TEST_CASE(the_same_pages_can_be_granted_and_taken_back_again_and_again) {
  const memory_slice range = requests[0].target.slice(0, page);
  for (int round = 0; round < 300; ++round) {
    memory_window open = server.grant(range, remote_access::write);
    const remote_buffer remote = hand_over(io, *this, open);
    BOOST_REQUIRE(is(wait_for(io, client.async_write(cache.slice(0, 8), remote)), {}));
    const error_code revoked = wait_for(io, server.async_revoke(std::move(open)));
    BOOST_REQUIRE(is(revoked, {}));
  }
}

BOOST_AUTO_TEST_CASE(a_revocation_that_makes_no_sense_is_refused) {
  BOOST_TEST(is(wait_for(io, server.async_revoke({})), error::wrong_state));
  BOOST_TEST(
      is(wait_for(io, client.async_revoke(std::move(requests[0].window))), error::invalid_option));
  round_trip(io, client, server);
}

BOOST_AUTO_TEST_CASE(a_revocation_succeeds_when_the_connection_ends) {
  client.abort();
  BOOST_TEST(is(wait_for(io, server.async_revoke(std::move(requests[0].window))), {}));
  BOOST_TEST(wait_for(io, server.async_wait_disconnect()).failed());
  BOOST_TEST(is(wait_for(io, server.async_revoke(std::move(requests[1].window))), {}));
}

BOOST_AUTO_TEST_CASE(a_close_waits_for_them_and_their_notices) {
  write(0);
  client.async_read_batch(reversing(client.domain().allocate(cache_size), requests[1].remote),
                          asio::buffer("read", 4), requests[1].result.counting_handler());
  outcome closed;
  client.async_close(closed.handler());
  BOOST_TEST(next_text(io, server) == "a");
  BOOST_TEST(next_text(io, server) == "read");
  BOOST_TEST(is(result_of(io, {&closed, 1}), {}));
  BOOST_TEST(is(result(0), {}));
  BOOST_TEST(is(result(1), {}));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(transfers, with_requests)

BOOST_AUTO_TEST_CASE(a_message_follows_a_write_of_many_windows) {
  client.async_write(cache, requests[0].remote, asio::detached);
  client.async_send(asio::buffer("done", 4), asio::detached);
  BOOST_TEST(next_text(io, server) == "done");
  BOOST_TEST((text_of(requests[0].target.buffer()) == text));
}

BOOST_AUTO_TEST_CASE(a_read_that_is_given_up_behind_a_large_one_spares_it_and_the_connection) {
  const memory_region small = client.domain().allocate(4096);
  put(requests[0].target, pattern(cache_size, 9));
  client.async_read(cache, requests[0].remote, requests[0].result.counting_handler());
  client.async_read(small, requests[1].remote, requests[1].result.counting_handler());
  requests[1].result.stop.emit(asio::cancellation_type::terminal);
  BOOST_TEST(is(result(1), asio::error::operation_aborted));
  BOOST_TEST(is(result(0), {}));
  BOOST_TEST((text_of(cache.buffer()) == pattern(cache_size, 9)));
  round_trip(io, client, server);
}

BOOST_AUTO_TEST_CASE(any_number_of_slices_goes_in_one_write_or_read) {
  std::vector<memory_slice> slices;
  std::string joined;
  for (std::size_t i = 0; i < 40; ++i) {
    slices.push_back(cache.slice((40 - i) * page, i * 7));
    joined += text_of(slices.back().buffer());
  }
  BOOST_TEST(is(wait_for(io, client.async_write(slices, requests[0].remote)), {}));
  put(cache, std::string(cache_size, 'x'));
  BOOST_TEST(is(wait_for(io, client.async_read(slices, requests[0].remote)), {}));
  BOOST_TEST((text_of(requests[0].target.slice(0, joined.size()).buffer()) == joined));
  BOOST_TEST((text_of(slices.back().buffer()) == joined.substr(joined.size() - (39 * 7UL))));
}

BOOST_AUTO_TEST_CASE(after_a_flush_the_bytes_are_in_place) {
  client.async_write_batch(reversing(cache, requests[0].remote), asio::detached);
  client.async_write(cache, requests[1].remote, asio::detached);
  client.async_write(asio::buffer("small", 5), requests[2].remote, asio::detached);
  BOOST_TEST(is(wait_for(io, client.async_flush()), {}));
  BOOST_TEST(has_landed(0));
  BOOST_TEST((text_of(requests[1].target.buffer()) == text));
  BOOST_TEST(text_of(requests[2].target.slice(0, 5).buffer()) == "small");
  BOOST_TEST(is(wait_for(io, client.async_flush()), {}));
}

BOOST_AUTO_TEST_CASE(a_flush_fails_if_a_write_before_it_did) {
  remote_buffer wrong = requests[0].remote;
  wrong.key ^= 0x4000U;
  client.async_write(cache.slice(0, page), wrong, asio::detached);
  BOOST_TEST(wait_for(io, client.async_flush()).failed());
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_CASE(one_sided_work_can_begin_as_soon_as_an_acceptor_has_accepted,
                        with_context) {
  channel::acceptor listener(io, site::here().local);
  channel client(io);
  channel server(io);
  const protection_domain domain = device_here(io).default_domain();
  const memory_region exposed =
      domain.allocate(2 * page, remote_access::read | remote_access::write);
  const memory_region memory = domain.allocate(3 * page);
  put(exposed, pattern(page, 1));
  memory_window open;
  std::array<outcome, 4> results;
  listener.async_accept(server, [&](error_code code) {
    BOOST_REQUIRE(is(code, {}));
    open = server.grant(put(memory.slice(2 * page, page), pattern(page, 3)), remote_access::read);
    server.async_read(memory.slice(0, page), exposed.remote(), results[0].handler());
    server.async_write(put(memory.slice(page, page), pattern(page, 2)),
                       exposed.remote().slice(page, page), results[1].handler());
    server.async_flush(results[2].handler());
  });
  client.async_connect(listener.local_endpoint(), results[3].handler());
  BOOST_TEST(is(result_of(io, results), {}));
  BOOST_TEST((text_of(memory.slice(0, page).buffer()) == pattern(page, 1)));
  BOOST_TEST((text_of(exposed.slice(page, page).buffer()) == pattern(page, 2)));
  BOOST_TEST(is(wait_for(io, client.async_read(memory.slice(0, page), open.remote())), {}));
  BOOST_TEST((text_of(memory.slice(0, page).buffer()) == pattern(page, 3)));
}

}  // namespace
}  // namespace rdmasio::test
