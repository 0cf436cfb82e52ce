// Windows that grow under load, and the locked memory that they give back.
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "core/helper_pool.hpp"
#include "sockets/sockets.hpp"
#include "verbs/growth_budget.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t mebibyte = 1 << 20;
constexpr std::size_t usual_limit = 8 * mebibyte;

/// Runs both ends until they have nothing to do. A window grows on a helper thread.
void settle(asio::io_context& io) {
  const auto work = asio::make_work_guard(io);
  io.restart();
  do {
    while (!detail::helpers_are_idle()) {
      std::this_thread::yield();
    }
  } while (io.poll() != 0);
}

/// A sender that always has more, and a receiver that checks every byte. A stream that is
/// `non_blocking` waits before each write.
template <class Socket>
class bulk_flow {
 public:
  bulk_flow(asio::io_context& io, Socket& from, Socket& to) : io_(io), from_(from), to_(to) {
    resume_sending();
    resume_receiving();
  }
  bulk_flow(const bulk_flow&) = delete;
  bulk_flow& operator=(const bulk_flow&) = delete;
  ~bulk_flow() {
    from_.abort();
    to_.abort();
    fabric::release_data_path();
    run_until(io_, [this] { return !is_giving_ && !is_taking_; });
  }

  /// Delivers what is in flight, and holds what follows, so that round trips decide the speed.
  /// Returns the bytes that are then in flight.
  std::size_t step() {
    const std::uint64_t before = from_.counters().bytes_sent;
    fabric::release_data_path();
    fabric::hold_data_path();
    settle(io_);
    BOOST_REQUIRE(is(failure_, {}));
    return from_.counters().bytes_sent - before;
  }

  void step_until_in_flight(std::size_t least) {
    while (step() < least) {
    }
  }

  /// Stops sending, and returns when all has been received.
  void drain() {
    sends_ = false;
    resume_receiving();
    fabric::release_data_path();
    run_until(io_, [this] { return failure_ || (!is_giving_ && taken_ == given_); });
    BOOST_REQUIRE(is(failure_, {}));
  }

  void stall_receiver() { receives_ = false; }
  void resume_sending() {
    sends_ = true;
    if (!std::exchange(is_giving_, true)) give();
  }
  void resume_receiving() {
    receives_ = true;
    if (!std::exchange(is_taking_, true)) take();
  }

  [[nodiscard]] std::uint64_t taken() const { return taken_; }

 private:
  static constexpr std::size_t period = 100'003;
  static constexpr std::size_t most_at_once = 90'000;

  static std::string_view bytes_at(std::uint64_t position, std::size_t size) {
    static const std::string twice = pattern(period) + pattern(period);
    return std::string_view(twice).substr(position % period, size);
  }

  void give() {
    if constexpr (std::is_same_v<Socket, stream>) {
      if (from_.non_blocking()) {
        from_.async_wait(stream::wait_write, [this](error_code /*shows*/) { give_now(); });
        return;
      }
    }
    give_now();
  }

  void give_now() {
    async_give(from_, asio::buffer(bytes_at(given_, most_at_once)),
               [this](error_code code, std::size_t size) {
                 given_ += size;
                 failure_ = failure_ ? failure_ : code;
                 is_giving_ = sends_ && !code;
                 if (is_giving_) give();
               });
  }

  void take() {
    async_take(to_, asio::buffer(landing_), [this](error_code code, std::size_t size) {
      const bool is_right = std::string_view(landing_).starts_with(bytes_at(taken_, size));
      taken_ += size;
      code = is_right ? code : asio::error::fault;
      failure_ = failure_ ? failure_ : code;
      is_taking_ = receives_ && !code;
      if (is_taking_) take();
    });
  }

  asio::io_context& io_;
  Socket& from_;
  Socket& to_;
  std::string landing_ = std::string(most_at_once, '\0');
  std::uint64_t given_ = 0;
  std::uint64_t taken_ = 0;
  error_code failure_;
  bool sends_ = false;
  bool receives_ = false;
  bool is_giving_ = false;
  bool is_taking_ = false;
};

/// The most that is in flight in any of the round trips that a window would need to grow.
template <class Socket>
std::size_t most_in_flight(asio::io_context& io, const typename Socket::options_type& options) {
  joined<Socket> ends(io, options);
  bulk_flow flow(io, ends.client, ends.server);
  std::size_t most = 0;
  for (int i = 0; i < 40; ++i) {
    most = std::max(most, flow.step());
  }
  return most;
}

void wait_until_nothing_is_grown(asio::io_context& io) {
  run_until(io, [] { return detail::grown_bytes() == 0; });
}

/// Makes a connection through an acceptor, whose server waits for memory as its client does.
template <class Socket>
error_code add_pair(asio::io_context& io, std::deque<Socket>& ends, const endpoint& where) {
  typename Socket::acceptor listener(io, where);
  Socket& client = ends.emplace_back(io);
  outcome accepted;
  listener.async_accept(ends.emplace_back(io), accepted.handler());
  const error_code connected = wait_for(io, client.async_connect(listener.local_endpoint()));
  listener.cancel();
  const error_code at_server = result_of(io, accepted);
  return connected ? connected : at_server;
}

struct in_lockstep : with_context {
  in_lockstep() { configure(io, {.waiting = wait_mode::event, .background_progress = false}); }
};

BOOST_FIXTURE_TEST_SUITE(growth, in_lockstep)

BOOST_AUTO_TEST_CASE_TEMPLATE(a_window_grows_under_load_and_goes_back_afterwards, Socket,
                              socket_types) {
  for (const simulated_device& on : {roce0, iwarp0, mlx5, mana}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    joined<Socket> ends(io, {}, at(on.address));
    BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
    settle(io);
    const std::size_t at_first = fabric::locked_memory();
    bulk_flow flow(io, ends.client, ends.server);
    for (int burst = 0; burst < (on.name == roce0.name ? 2 : 1); ++burst) {
      flow.resume_sending();
      flow.step_until_in_flight(mebibyte);
      BOOST_TEST(fabric::locked_memory() > at_first + mebibyte);
      flow.drain();
      // MANA's bounce buffers may be registered only now.
      run_until(io, [&] { return fabric::locked_memory() <= at_first + 8192; });
    }
  }
}

BOOST_AUTO_TEST_CASE(so_it_does_for_a_writer_that_waits_first_until_an_option_limits_it) {
  joined<stream> ends(io);
  ends.client.non_blocking(true);
  bulk_flow flow(io, ends.client, ends.server);
  flow.step_until_in_flight(mebibyte);
  ends.client.set_option(stream::send_buffer_size(mebibyte / 4));
  flow.drain();
  flow.resume_sending();
  flow.step_until_in_flight(mebibyte / 8);
  for (int i = 0; i < 40; ++i) {
    BOOST_TEST(flow.step() < mebibyte / 2);
  }
}

BOOST_AUTO_TEST_CASE(a_grown_stream_writes_a_prefix_of_several_large_buffers) {
  joined<stream> ends(io);
  const std::string text = pattern(300'000);
  std::string arrived(text.size(), '\0');
  const asio::const_buffer whole = asio::buffer(text);
  const std::array<asio::const_buffer, 3> thirds{
      asio::buffer(whole, 100'000), asio::buffer(whole + 100'000, 100'000), whole + 200'000};
  bulk_flow flow(io, ends.client, ends.server);
  flow.step_until_in_flight(mebibyte);
  flow.drain();
  ends.server.cancel();
  settle(io);
  const auto [code, size] = values_of<std::size_t>(io, ends.client.async_write_some(thirds));
  BOOST_REQUIRE(is(code, {}));
  const auto rest = asio::buffer(arrived, size);
  BOOST_TEST(is(wait_for(io, asio::async_read(ends.server, rest, asio::deferred)), {}));
  BOOST_TEST((arrived.substr(0, size) == text.substr(0, size)));
}

BOOST_AUTO_TEST_CASE(a_size_that_is_not_the_default_stays_and_a_maximum_holds) {
  BOOST_TEST(most_in_flight<stream>(io, {.send_buffer_size = 70'000}) <= 70'100U);
  BOOST_TEST(most_in_flight<stream>(io, {.receive_buffer_size = 140'000}) <= 140'100U);
  BOOST_TEST(most_in_flight<stream>(io, {.max_send_buffer_size = 0}) <= 65'600U);
  BOOST_TEST(most_in_flight<stream>(io, {.max_receive_buffer_size = 300'000}) <= 300'100U);
  BOOST_TEST(most_in_flight<channel>(io, {.max_buffer_size = 0}) <= 66'000U);
  BOOST_TEST(most_in_flight<channel>(io, {.max_buffer_size = mebibyte}) <= mebibyte);
  BOOST_TEST(
      is(failure_of([&] { const stream refused(io, {.max_send_buffer_size = SIZE_MAX}); }).code,
         error::invalid_option));
}

BOOST_AUTO_TEST_CASE(a_channel_on_a_shared_queue_borrows_more_of_it_and_gives_that_back) {
  for (const simulated_device& on : {roce0, iwarp0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    const channel_options sharing{.shared_receives = shared_receive_queue{.buffers = 96}};
    // Each takes at most half of what is left, so the last gets this far only if the others have
    // given theirs back.
    std::deque<joined<channel>> all;
    std::deque<bulk_flow<channel>> flows;
    for (int i = 0; i < 3; ++i) {
      joined<channel>& ends = all.emplace_back(io, sharing, at(on.address));
      bulk_flow<channel>& flow = flows.emplace_back(io, ends.client, ends.server);
      flow.step_until_in_flight(200'000);
      flow.drain();
    }
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_receiver_that_stalls_keeps_its_data_and_no_locked_memory, Socket,
                              socket_types) {
  joined<Socket> ends(io);
  bulk_flow flow(io, ends.client, ends.server);
  flow.step_until_in_flight(mebibyte);
  flow.stall_receiver();
  flow.step();
  fabric::release_data_path();
  const std::uint64_t before = flow.taken();
  wait_until_nothing_is_grown(io);
  flow.drain();
  BOOST_TEST(flow.taken() > before + (mebibyte / 2));
}

BOOST_AUTO_TEST_CASE(an_idle_channel_unmaps_the_buffers_that_it_had_grown) {
  joined<channel> ends(io);
  const std::string text = pattern(100'000);
  void* page = nullptr;
  while (page == nullptr) {
    ends.client.async_send(asio::buffer(text), asio::detached);
    const message next = values_of<message>(io, ends.server.async_receive()).second;
    const auto address = std::bit_cast<std::uintptr_t>(next.data().data());
    page = fabric::is_registered(next.data().data())
               ? std::bit_cast<void*>(address - (address % static_cast<unsigned>(getpagesize())))
               : nullptr;
    settle(io);
  }
  BOOST_TEST(msync(page, 1, MS_ASYNC) == 0);
  run_until(io, [page] { return msync(page, 1, MS_ASYNC) != 0; });
}

BOOST_AUTO_TEST_CASE(messages_that_are_kept_stay_whole_and_keep_no_locked_memory) {
  joined<channel> ends(io);
  std::vector<message> kept;
  const auto size_of = [](std::size_t i) { return 1 + (i * 7919 % 200'000); };
  std::size_t in_place = 0;
  // More is kept than the window has buffers, so later messages must be copied.
  for (unsigned i = 0; i < 400; ++i) {
    const std::string text = pattern(size_of(i), i);
    ends.client.async_send(asio::buffer(text), asio::detached);
    auto [code, next] = values_of<message>(io, ends.server.async_receive());
    BOOST_REQUIRE(is(code, {}));
    in_place += next.size() > 100'000 && fabric::is_registered(next.data().data()) ? 1U : 0U;
    kept.push_back(i >= 200 ? std::move(next) : message());
    settle(io);
  }
  BOOST_TEST(in_place != 0U, "some that span several frames were not copied");
  wait_until_nothing_is_grown(io);
  std::thread([&] {
    for (unsigned i = 200; i < kept.size(); ++i) {
      BOOST_TEST((text_of(kept[i].data()) == pattern(size_of(i), i)));
    }
    kept.clear();
  }).join();
}

BOOST_AUTO_TEST_CASE_TEMPLATE(forty_fit_the_usual_limit_although_each_is_busy_when_the_next_comes,
                              Socket, socket_types) {
  for (const auto& [on, kind] :
       {std::pair(roce0, fabric::limit_kind::stated), std::pair(roce0, fabric::limit_kind::hidden),
        std::pair(mlx5, fabric::limit_kind::hidden)}) {
    BOOST_TEST_INFO_SCOPE(on.name << (kind == fabric::limit_kind::hidden ? ", hidden" : ""));
    run_until(io, [] { return fabric::locked_memory() == 0; });
    fabric::limit_locked_memory(usual_limit, kind);
    std::deque<Socket> ends;
    std::deque<bulk_flow<Socket>> flows;
    while (ends.size() < 40) {
      BOOST_REQUIRE(is(add_pair(io, ends, at(on.address)), {}));
      bulk_flow<Socket>& flow = flows.emplace_back(io, ends[ends.size() - 2], ends.back());
      while (flows.size() == 1 && detail::grown_bytes() < mebibyte) {
        flow.step();
      }
      fabric::release_data_path();
    }
    for (bulk_flow<Socket>& each : flows) {
      const std::uint64_t before = each.taken();
      run_until(io, [&] { return each.taken() > before + 200'000; });
    }
    std::ranges::for_each(flows, &bulk_flow<Socket>::drain);
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(growth_takes_a_quarter_of_the_limit_and_yields_to_the_application,
                              Socket, socket_types) {
  fabric::limit_locked_memory(usual_limit);
  joined<Socket> ends(io);
  bulk_flow flow(io, ends.client, ends.server);
  while (detail::grown_bytes() < mebibyte) {
    flow.step();
  }
  for (int i = 0; i < 30; ++i) {
    flow.step();
    BOOST_TEST(detail::grown_bytes() <= usual_limit / 4);
  }
  const protection_domain domain = device_here(io).default_domain();
  memory_region nearly_all;
  for (error_code refused; nearly_all.size() == 0; flow.step()) {
    nearly_all = domain.allocate(15 * mebibyte / 2, remote_access::none, refused);
  }
  flow.drain();
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_request_that_waits_for_memory_still_tells_who_asks, Socket,
                              socket_types) {
  fabric::limit_locked_memory(usual_limit);
  joined<Socket> ends(io);
  acceptor listener(io, site::here().local);
  Socket client(io);
  outcome connected;
  client.async_connect(listener.local_endpoint(), connected.handler());
  auto [code, request] = values_of<connection_request>(io, listener.async_next_request());
  BOOST_REQUIRE(is(code, {}));
  const endpoint asker = request.remote_endpoint();
  bulk_flow flow(io, ends.client, ends.server);
  flow.step_until_in_flight(mebibyte / 2);
  fabric::limit_locked_memory(fabric::locked_memory());
  Socket server(std::move(request));
  BOOST_TEST(server.remote_endpoint() == asker);
  if constexpr (std::is_same_v<Socket, channel>) {
    BOOST_TEST(server.private_data().size() == 0U);
    BOOST_TEST(is(failure_of([&] { static_cast<void>(server.eager_limit()); }).code,
                  asio::error::not_connected));
  }
  fabric::release_data_path();
  BOOST_TEST(is(wait_for(io, server.async_accept()), {}));
  BOOST_TEST(is(result_of(io, connected), {}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
