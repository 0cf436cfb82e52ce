// What the connection manager's events and statuses mean.
#include <map>
#include <set>

#include "cm/handshake.hpp"
#include "support/test.hpp"

namespace rdmasio::test {
namespace {

using detail::effect;
using detail::reaction;
using event = cm_event_type;
using source = rejection::source;
using state = cm_state;

/// Every pair that does more than give notice, device removal aside.
std::map<std::pair<state, event>, reaction> transitions() {
  constexpr reaction failed{effect::step_failed, state::closed};
  const auto reaches = [](state next) { return reaction{effect::step_succeeded, next}; };
  std::map<std::pair<state, event>, reaction> table{
      {{state::listening, event::connect_request}, {effect::new_request, state::listening}},
      {{state::resolving_address, event::address_resolved}, reaches(state::address_resolved)},
      {{state::resolving_address, event::address_error}, failed},
      {{state::resolving_route, event::route_resolved}, reaches(state::route_resolved)},
      {{state::resolving_route, event::route_error}, failed},
      {{state::connecting, event::connect_response}, reaches(state::responded)},
      {{state::connecting, event::established}, reaches(state::established)},
      {{state::connecting, event::address_error}, failed},
      {{state::accepting, event::established}, reaches(state::established)},
      {{state::accepting, event::disconnected}, {effect::accepted_ended, state::disconnected}}};
  for (const event bad :
       {event::rejected, event::unreachable, event::connect_error, event::disconnected}) {
    table.try_emplace({state::connecting, bad}, failed);
    table.try_emplace({state::accepting, bad}, failed);
    table[{state::responded, bad}] = {effect::ended, state::disconnected};
    table[{state::established, bad}] = {effect::ended, state::disconnected};
    table[{state::disconnecting, bad}] = reaches(state::disconnected);
  }
  return table;
}

std::string reason_in(const rejection& refusal) {
  const std::string message = refusal.message();
  return message.substr(0, message.rfind(':'));
}

BOOST_AUTO_TEST_SUITE(handshake)

BOOST_AUTO_TEST_CASE(every_event_has_a_defined_effect_in_every_state) {
  const auto table = transitions();
  std::set<std::string_view> names;
  for (int index = 0; index <= static_cast<int>(state::disconnected); ++index) {
    const auto now = static_cast<state>(index);
    BOOST_TEST(names.insert(detail::name_of(now)).second);
    for (int number = -1; number < 40; ++number) {
      const auto type = static_cast<event>(number);
      reaction expected{effect::notice, now};
      if (type == event::device_removal && now != state::closed) {
        expected = {effect::device_removed, state::closed};
      } else if (table.contains({now, type})) {
        expected = table.at({now, type});
      }
      BOOST_TEST((detail::react(now, type) == expected),
                 "event " << number << " while " << detail::name_of(now));
    }
  }
}

BOOST_AUTO_TEST_CASE(failures_get_the_code_that_tcp_would_give) {
  namespace tcp = asio::error;
  const std::vector<std::tuple<state, cm_event, error_code>> cases{
      {state::resolving_address, {event::address_error, -ENODEV}, error::no_device_for_address},
      {state::resolving_address, {event::address_error, -ETIMEDOUT}, tcp::host_unreachable},
      {state::resolving_route, {event::route_error, -ENETUNREACH}, tcp::network_unreachable},
      {state::resolving_route, {event::route_error, 0}, tcp::host_unreachable},
      {state::connecting, {event::rejected, 28}, error::rejected},
      {state::connecting, {event::unreachable, -ETIMEDOUT}, tcp::timed_out},
      {state::connecting, {event::unreachable, 3}, tcp::host_unreachable},
      {state::connecting, {event::disconnected, 0}, tcp::connection_reset},
      {state::connecting, {event::connect_error, -EINVAL}, tcp::connection_aborted},
      {state::connecting, {event::connect_error, -ENOMEM}, tcp::no_memory},
      {state::connecting, {event::connect_error, -5000}, tcp::connection_aborted},
      {state::accepting, {event::rejected, 4}, tcp::connection_aborted},
      {state::established, {event::rejected, 28}, tcp::connection_reset},
      {state::established, {event::unreachable, -ETIMEDOUT}, tcp::host_unreachable},
      {state::established, {event::disconnected, 0}, tcp::eof},
      {state::established, {event::disconnected, -ETIMEDOUT}, tcp::timed_out},
      {state::listening, {event::device_removal, 0}, error::device_removed}};
  for (const auto& [now, happened, expected] : cases) {
    BOOST_TEST(is(detail::code_for(now, happened), expected));
  }
}

BOOST_AUTO_TEST_CASE(private_data_limits_follow_transport_space_and_family) {
  using detail::limits_for;
  using enum port_space;
  using limits = private_data_limits;
  for (const transport over : {transport::infiniband, transport::roce}) {
    for (const address_family ip : {address_family::ipv4, address_family::ipv6}) {
      BOOST_TEST((limits_for(over, reliable, ip) == limits{56, 196, 148}));
      BOOST_TEST((limits_for(over, datagram, ip) == limits{180, 136, 136}));
      BOOST_TEST((limits_for(transport::iwarp, reliable, ip) == limits{251, 251, 251}));
    }
    BOOST_TEST((limits_for(over, reliable, address_family::infiniband) == limits{92, 196, 148}));
    BOOST_TEST((limits_for(over, datagram, address_family::infiniband) == limits{216, 136, 136}));
  }
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE(rejections)

BOOST_AUTO_TEST_CASE(every_infiniband_reason_has_its_own_message) {
  std::set<std::string> seen{"unknown reason"};
  for (int status = -2; status < 40; ++status) {
    const rejection refusal(transport::infiniband, source::reply, status);
    const bool is_defined = status >= 1 && status <= 35 && status != 34;
    BOOST_TEST(seen.insert(reason_in(refusal)).second == is_defined, refusal.message());
    BOOST_TEST(refusal.message().ends_with("InfiniBand status " + std::to_string(status)));
    BOOST_TEST(reason_in({transport::roce, source::reply, status}) == reason_in(refusal));
  }
  BOOST_TEST(reason_in({transport::roce, source::reply, 17}) ==
             "the primary path has a bad packet rate");
  BOOST_TEST(reason_in({transport::roce, source::reply, 26}) ==
             "the peer cannot use the path's MTU");
}

BOOST_AUTO_TEST_CASE(every_iwarp_and_lookup_status_has_its_own_message) {
  std::set<std::string> seen{"unknown reason"};
  for (const int cause : {ECONNREFUSED, ECONNRESET, ETIMEDOUT, EINVAL, ENOMEM}) {
    BOOST_TEST(seen.insert(reason_in({transport::iwarp, source::reply, -cause})).second);
  }
  for (int status = 1; status <= 5; ++status) {
    BOOST_TEST(seen.insert(reason_in({transport::roce, source::lookup, status})).second);
  }
  BOOST_TEST(reason_in({transport::iwarp, source::reply, 28}) == "unknown reason");
  BOOST_TEST(reason_in({transport::unknown, source::reply, 28}) == "unknown reason");
  BOOST_TEST(rejection().message() == "");
  BOOST_TEST(!rejection());
}

BOOST_AUTO_TEST_CASE(the_verdict_is_unknown_where_the_wire_cannot_tell) {
  using enum refuser;
  const std::string zeros(8, '\0');
  const std::vector<std::tuple<transport, source, int, std::string, refuser, bool>> cases{
      {transport::roce, source::reply, 28, "secret", application, false},
      {transport::infiniband, source::reply, 28, zeros + "secret", application, false},
      {transport::roce, source::reply, 28, zeros, unknown, false},
      {transport::roce, source::reply, 8, zeros, stack, true},
      {transport::roce, source::reply, 10, "secret", stack, false},
      {transport::roce, source::reply, 2, "secret", stack, false},
      {transport::roce, source::lookup, 2, "secret", application, false},
      {transport::roce, source::lookup, 2, zeros, unknown, false},
      {transport::roce, source::lookup, 1, zeros, stack, true},
      {transport::iwarp, source::reply, -ECONNREFUSED, "secret", application, false},
      {transport::iwarp, source::reply, -ECONNREFUSED, "", unknown, false},
      {transport::iwarp, source::reply, -ECONNRESET, zeros, application, false},
      {transport::iwarp, source::reply, -ECONNRESET, "", unknown, false},
      {transport::iwarp, source::reply, 8, "", stack, false},
      {transport::iwarp, source::tcp_connect, -ECONNREFUSED, "", stack, true},
      {transport::unknown, source::reply, 28, "secret", unknown, false}};
  for (const auto& [over, from, status, data, verdict, nobody] : cases) {
    const rejection refusal(over, from, status, asio::buffer(data));
    BOOST_TEST((refusal.refused_by() == verdict), refusal.message());
    BOOST_TEST(refusal.nobody_listens() == nobody, refusal.message());
    BOOST_TEST(text_of(refusal.data()) == data);
    BOOST_TEST(refusal.message().find("secret") == std::string::npos);
  }
}

BOOST_AUTO_TEST_CASE(a_consumer_reject_follows_the_kernels_rule) {
  for (int status = -200; status <= 200; ++status) {
    BOOST_TEST(is_consumer_reject(transport::infiniband, status) == (status == 28));
    BOOST_TEST(is_consumer_reject(transport::roce, status) == (status == 28));
    BOOST_TEST(is_consumer_reject(transport::iwarp, status) == (status == -ECONNREFUSED));
    BOOST_TEST(!is_consumer_reject(transport::unknown, status));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
