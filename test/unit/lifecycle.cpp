// The life cycle of a connection, without a device. The table lists every event that has an effect
// in each situation; any other must be ignored.
#include "transport/lifecycle.hpp"

#include <random>

#include "support/test.hpp"
#include "transport/event_queue.hpp"
#include "transport/keepalive.hpp"
#include "transport/stall_watch.hpp"

namespace rdmasio::test {
namespace {

using detail::lifecycle;
// NOLINTBEGIN(readability-identifier-naming): a row of the table must fit its line.
using S = lifecycle::state;
using E = lifecycle::event;
using A = lifecycle::action;
// NOLINTEND(readability-identifier-naming)

constexpr int event_count = static_cast<int>(E::close_exchanged) + 1;

struct transition {
  std::vector<E> any_of;
  S next;
  std::vector<A> actions;
};

struct situation {
  std::string name;
  bool has_protocol;
  std::vector<E> path;
  S state;
  std::vector<transition> transitions;
};

template <class T>
std::vector<T> operator+(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<situation> table_for(bool has_protocol) {
  using actions = std::vector<A>;
  using path = std::vector<E>;
  using transitions = std::vector<transition>;
  const actions drop{A::drop_native_objects, A::discard_attempt};
  const actions lose_request = drop + actions{A::fail_handshake};
  const actions fail = has_protocol ? lose_request + actions{A::forget} : lose_request;
  const actions late{A::note_handshake_timeout};
  const actions end{A::disconnect, A::report_ending};

  const transition start{
      {E::resolve, E::connect}, S::resolving, drop + actions{A::start_handshake_timer, A::resolve}};
  const transition gives_up{{E::failed, E::abort}, S::closed, fail};
  const transition times_out{{E::timeout}, S::closed, late + fail};
  const transition loses_request{{E::failed, E::abort}, S::request_lost, lose_request};
  const transition is_established =
      has_protocol ? transition{{E::established}, S::greeting, {A::start_transfers}}
                   : transition{{E::established},
                                S::open,
                                {A::stop_timer, A::complete_handshake, A::start_transfers}};
  const transition is_too_long =
      has_protocol ? transition{{E::data_too_long}, S::closed, fail}
                   : transition{{E::data_too_long}, S::resolved, {A::stop_timer, A::refuse_data}};
  const transition cannot_retry{{E::port_taken, E::peer_spoke_early}, S::closed, fail};
  const transition opens{
      {E::peer_heard}, S::open, {A::stop_timer, A::complete_handshake, A::notify_open}};
  const transitions ends{{{E::failed}, S::flushing, {A::flush_sends}},
                         {{E::abort}, S::disconnecting, end}};
  const transition is_overdue{{E::timeout}, S::disconnecting, actions{A::note_close_timeout} + end};

  const path connecting{E::connect, E::queues_ready};
  const path open =
      connecting + (has_protocol ? path{E::established, E::peer_heard} : path{E::established});
  const path draining = open + (has_protocol ? path{E::close, E::close_exchanged} : path{E::close});

  std::vector<situation> table{
      {"new",
       has_protocol,
       {},
       S::closed,
       {start,
        {{E::adopt}, S::requested, {}},
        {{E::adopt_without_queues}, S::requested_without_queues, {}}}},
      {"resolving alone",
       has_protocol,
       {E::resolve},
       S::resolving,
       {{{E::queues_ready}, S::resolved, {A::stop_timer, A::complete_handshake}},
        gives_up,
        times_out}},
      {"resolving to connect",
       has_protocol,
       {E::connect},
       S::resolving,
       {{{E::queues_ready}, S::handshaking, {A::send_request}}, gives_up, times_out}},
      {"resolved",
       has_protocol,
       {E::resolve, E::queues_ready},
       S::resolved,
       {start,
        {{E::connect_resolved}, S::handshaking, {A::start_handshake_timer, A::send_request}},
        gives_up}},
      {"connecting",
       has_protocol,
       connecting,
       S::handshaking,
       {is_established,
        is_too_long,
        gives_up,
        times_out,
        {{E::port_taken, E::peer_spoke_early}, S::resolving, drop + actions{A::resolve}}}},
      {"requested",
       has_protocol,
       {E::adopt},
       S::requested,
       {{{E::accept, E::accept_in_background},
         S::handshaking,
         {A::start_handshake_timer, A::send_reply}},
        loses_request}},
      {"requested without queues",
       has_protocol,
       {E::adopt_without_queues},
       S::requested_without_queues,
       {{{E::accept, E::accept_in_background},
         S::creating_queues,
         {A::start_handshake_timer, A::create_queues}},
        loses_request}},
      {"request lost", has_protocol, {E::adopt, E::failed}, S::request_lost, {start}},
      {"creating queues",
       has_protocol,
       {E::adopt_without_queues, E::accept},
       S::creating_queues,
       {{{E::queues_ready}, S::handshaking, {A::send_reply}}, gives_up, times_out, cannot_retry}},
      {"accepting",
       has_protocol,
       {E::adopt, E::accept},
       S::handshaking,
       {is_established, is_too_long, gives_up, times_out, cannot_retry}},
      {"open", has_protocol, open, S::open,
       ends + transitions{has_protocol ? transition{{E::close}, S::closing, {A::start_close_timer}}
                                       : transition{{E::close},
                                                    S::draining,
                                                    {A::start_close_timer, A::drain_sends}}}},
      {"draining", has_protocol, draining, S::draining,
       ends + transitions{{{E::sends_settled}, S::disconnecting, end}, is_overdue}},
      {"flushing",
       has_protocol,
       open + path{E::failed},
       S::flushing,
       {{{E::sends_settled, E::timeout, E::abort}, S::disconnecting, end}}},
      {"disconnecting",
       has_protocol,
       open + path{E::abort},
       S::disconnecting,
       {{{E::disconnect_answered}, S::ended, {A::stop_timer, A::release_id}},
        {{E::timeout}, S::ended, {A::report_missing_answer, A::release_id}}}},
      {"ended", has_protocol, open + path{E::abort, E::disconnect_answered}, S::ended, {}},
  };
  if (!has_protocol) {
    return table;
  }

  const path in_background{E::adopt, E::accept_in_background, E::reply_sent};
  const actions end_unestablished{A::stop_timer, A::drop_native_objects, A::report_ending};
  const transitions greeting_in_use =
      ends + transitions{{{E::timeout}, S::disconnecting, late + end},
                         {{E::port_taken, E::peer_spoke_early}, S::flushing, {A::flush_sends}}};
  return table + std::vector<situation>{
                     {"greeting",
                      true,
                      connecting + path{E::established},
                      S::greeting,
                      {opens, gives_up, times_out, cannot_retry}},
                     {"replying in the background",
                      true,
                      {E::adopt, E::accept_in_background},
                      S::handshaking,
                      {{{E::reply_sent}, S::handshaking, {A::complete_handshake}},
                       is_established,
                       is_too_long,
                       gives_up,
                       times_out,
                       cannot_retry}},
                     {"in use before it is established",
                      true,
                      in_background,
                      S::handshaking,
                      {{{E::reply_sent}, S::handshaking, {A::complete_handshake}},
                       is_established,
                       {{E::failed, E::abort, E::data_too_long, E::port_taken, E::peer_spoke_early},
                        S::ended,
                        end_unestablished},
                       {{E::timeout}, S::ended, late + end_unestablished}}},
                     {"in use while greeting", true, in_background + path{E::established},
                      S::greeting, greeting_in_use + transitions{opens}},
                     {"closed while greeting", true, in_background + path{E::close, E::established},
                      S::greeting,
                      greeting_in_use + transitions{{{E::peer_heard},
                                                     S::closing,
                                                     {A::start_close_timer, A::notify_open}}}},
                     {"closing", true, open + path{E::close}, S::closing,
                      ends + transitions{{{E::close_exchanged}, S::draining, {A::drain_sends}},
                                         is_overdue}},
                 };
}

lifecycle after(bool has_protocol, const std::vector<E>& path) {
  lifecycle life(has_protocol);
  for (const E each : path) {
    life.on(each);
  }
  return life;
}

bool has(const lifecycle::actions& actions, A wanted) {
  return std::ranges::find(actions, wanted) != actions.end();
}

BOOST_AUTO_TEST_SUITE(life_cycle)

BOOST_AUTO_TEST_CASE(every_event_in_every_situation) {
  for (const situation& each : table_for(false) + table_for(true)) {
    for (int number = 0; number < event_count; ++number) {
      const auto event = static_cast<E>(number);
      if (event == E::reset) {
        continue;
      }
      BOOST_TEST_INFO_SCOPE(each.name << (each.has_protocol ? ", with a protocol" : "")
                                      << ", event " << number);
      transition expected{{}, each.state, {}};
      for (const transition& row : each.transitions) {
        if (std::ranges::count(row.any_of, event) != 0) {
          expected = row;
        }
      }
      lifecycle life = after(each.has_protocol, each.path);
      BOOST_REQUIRE(life.current() == each.state);
      BOOST_TEST(std::ranges::equal(life.on(event), expected.actions));
      BOOST_TEST((life.current() == expected.next));
    }
  }
}

BOOST_AUTO_TEST_CASE(an_abort_and_a_reset_make_any_connection_new) {
  for (const situation& each : table_for(false) + table_for(true)) {
    BOOST_TEST_INFO_SCOPE(each.name);
    lifecycle life = after(each.has_protocol, each.path);
    life.on(E::abort);
    BOOST_TEST(has(life.on(E::reset), A::forget));
    BOOST_TEST((life.current() == S::closed));
    BOOST_TEST(!life.is_in_use());
  }
}

BOOST_AUTO_TEST_CASE(retries_are_counted_for_each_connect) {
  for (const auto& [event, limit] :
       {std::pair(E::port_taken, lifecycle::max_tries_for_port),
        std::pair(E::peer_spoke_early, lifecycle::max_tries_for_early_data)}) {
    lifecycle life(true);
    for (int connect = 0; connect < 2; ++connect) {
      int requests = 0;
      for (life.on(E::connect); life.current() == S::resolving; life.on(event)) {
        requests += has(life.on(E::queues_ready), A::send_request) ? 1 : 0;
      }
      BOOST_TEST(requests == limit);
    }
  }
}

BOOST_AUTO_TEST_CASE(whatever_happens_a_waiting_state_has_a_timer_and_a_connection_ends_once) {
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): it must repeat.
  std::minstd_rand random(1);
  std::size_t endings = 0;
  for (const bool has_protocol : {false, true}) {
    lifecycle life(has_protocol);
    bool has_timer = false;
    bool has_ended = false;
    for (int step = 0; step < 100'000; ++step) {
      const auto event = static_cast<E>(random() % event_count);
      if (event == E::reset && life.current() != S::ended) {
        continue;
      }
      const lifecycle::actions actions = life.on(event);
      has_timer = has(actions, A::start_handshake_timer) || has(actions, A::start_close_timer) ||
                  (has_timer && !has(actions, A::stop_timer) && !has(actions, A::fail_handshake));
      if (has(actions, A::report_ending)) {
        BOOST_REQUIRE(!std::exchange(has_ended, true));
        ++endings;
      }
      has_ended &= event != E::reset;
      const S now = life.current();
      const bool waits_for_peer = now == S::resolving || now == S::closing || now == S::draining ||
                                  (now >= S::creating_queues && now <= S::greeting);
      BOOST_REQUIRE(has_timer || !waits_for_peer);
      BOOST_REQUIRE(has_ended == (now >= S::disconnecting));
    }
  }
  BOOST_TEST(endings > 100U);
}

BOOST_AUTO_TEST_CASE(raised_events_go_before_posted_ones_and_none_waits_twice) {
  detail::event_queue queue;
  queue.post(E::established);
  queue.post(E::failed);
  queue.post(E::established);
  queue.raise(E::peer_heard);
  queue.raise(E::close);
  queue.post(E::timeout);
  queue.remove(E::peer_heard);
  queue.raise(E::timeout);
  std::vector<E> order;
  while (!queue.empty()) {
    order.push_back(queue.pop());
  }
  BOOST_TEST((order == std::vector{E::close, E::timeout, E::established, E::failed}));
}

BOOST_AUTO_TEST_CASE(keepalive_pings_twice_and_then_gives_up) {
  using step = detail::keepalive::step;
  detail::keepalive watch;
  BOOST_TEST((watch.on_tick() == step::ping));
  watch.note_heard();
  for (const step expected : {step::wait, step::ping, step::ping, step::give_up}) {
    BOOST_TEST((watch.on_tick() == expected));
  }
}

BOOST_AUTO_TEST_CASE(a_close_times_out_after_four_ticks_in_a_row_without_progress) {
  detail::stall_watch watch(7);
  for (const std::uint64_t progress : {7U, 7U, 7U, 8U, 8U, 8U, 8U}) {
    BOOST_TEST(!watch.on_tick(progress));
  }
  BOOST_TEST(watch.on_tick(8));
  BOOST_TEST((detail::stall_watch::tick_for(1ms) == 1ms));
  BOOST_TEST((detail::stall_watch::tick_for(30s) == 7500ms));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
