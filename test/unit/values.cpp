// Endpoints, remote buffers and error codes.
#include <infiniband/ib.h>
#include <net/if.h>

#include <array>
#include <limits>
#include <set>
#include <unordered_set>

#include "support/site.hpp"

namespace rdmasio::test {
namespace {

constexpr std::string_view every_field_text =
    "ib:[fe80::2:c903:0:1]:0x1122334455667788,pkey=0x8001,mask=0xffffffffffff00ff,flow=0xabcde,"
    "scope=0x102030405060708";

constexpr infiniband_address every_field{
    .gid = {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 2, 0xc9, 3, 0, 0, 0, 1},
    .service_id = 0x1122'3344'5566'7788,
    .service_mask = 0xffff'ffff'ffff'00ff,
    .partition_key = 0x8001,
    .flow_info = 0xabcde,
    .scope = 0x0102'0304'0506'0708};

constexpr std::uint64_t largest = std::numeric_limits<std::uint64_t>::max();

BOOST_AUTO_TEST_SUITE(endpoints)

BOOST_AUTO_TEST_CASE(text_round_trips) {
  for (const std::string_view text :
       {"192.0.2.1:7471", "0.0.0.0:0", "255.255.255.255:65535", "[2001:db8::1]:7471", "[::]:1",
        "[fe80::1%lo]:7471", "[2001:db8::1%4000000]:7471", "ib:[fe80::1]:7471", "ib:[::]:0",
        "ib:[fe80::1]:0x13f1d2f"}) {
    BOOST_TEST(make_endpoint(text).to_string() == text);
  }
}

BOOST_AUTO_TEST_CASE(text_gives_the_right_fields) {
  BOOST_TEST(make_endpoint(" 192.0.2.1:7471\n") == at("192.0.2.1", 7471));
  BOOST_TEST(make_endpoint("[::ffff:192.0.2.1]:80").to_string() == "192.0.2.1:80");
  BOOST_TEST(make_endpoint(":7471") == at("0.0.0.0", 7471));
  BOOST_TEST(make_endpoint("[2001:DB8:0::1]:1") == at("2001:db8::1", 1));
  BOOST_TEST(make_endpoint("[fe80::1%lo]:1").address().to_v6().scope_id() == if_nametoindex("lo"));
  BOOST_TEST(make_endpoint("ib:[fe80::1]:7471").infiniband().service_id == 0x0106'1d2fU);
  BOOST_TEST(endpoint().to_string() == "0.0.0.0:0");
}

BOOST_AUTO_TEST_CASE(a_native_infiniband_address_is_kept_whole) {
  const endpoint whole(every_field);
  BOOST_TEST(whole.to_string() == every_field_text);
  BOOST_TEST((make_endpoint(every_field_text).infiniband() == every_field));
  BOOST_TEST((whole.family() == address_family::infiniband));
  BOOST_TEST(whole.size() == sizeof(sockaddr_ib));
  BOOST_TEST(endpoint::from_native(*whole.data()) == whole);

  const auto& native = reinterpret_cast<const sockaddr_ib&>(*whole.data());
  BOOST_TEST(native.sib_family == AF_IB);
  BOOST_TEST(be16toh(native.sib_pkey) == every_field.partition_key);
  BOOST_TEST(be32toh(native.sib_flowinfo) == every_field.flow_info);
  BOOST_TEST(be64toh(native.sib_sid) == every_field.service_id);
  BOOST_TEST(be64toh(native.sib_sid_mask) == every_field.service_mask);
  BOOST_TEST(native.sib_scope_id == every_field.scope);
}

BOOST_AUTO_TEST_CASE(an_infiniband_port_is_read_through_the_mask) {
  BOOST_TEST(endpoint(every_field).port() == 0x88);
  const endpoint changed = with_port(endpoint(every_field), 0x1234);
  BOOST_TEST(changed.port() == 0x1234);
  BOOST_TEST(changed.infiniband().service_id == 0x1122'3344'5566'1234U);
}

BOOST_AUTO_TEST_CASE(the_last_field_tells_endpoints_apart) {
  infiniband_address other = every_field;
  other.scope ^= std::uint64_t{1} << 63U;
  const std::array all{endpoint(every_field), endpoint(other), endpoint(every_field),
                       at("fe80::1%1"), at("fe80::1%2")};
  BOOST_TEST(std::set<endpoint>(all.begin(), all.end()).size() == 4U);
  BOOST_TEST(std::unordered_set<endpoint>(all.begin(), all.end()).size() == 4U);
}

BOOST_AUTO_TEST_CASE(asio_endpoints_convert_both_ways) {
  for (const char* const address : {"192.0.2.1", "2001:db8::1", "fe80::1%7"}) {
    const asio::ip::tcp::endpoint theirs(asio::ip::make_address(address), 7471);
    const endpoint ours = theirs;
    BOOST_TEST(ours.size() == theirs.size());
    BOOST_TEST(ours == endpoint::from_native(*theirs.data()));
    BOOST_TEST(asio::ip::tcp::endpoint(ours) == theirs);
    BOOST_TEST(endpoint(asio::ip::udp::endpoint(ours)) == ours);
  }
}

BOOST_AUTO_TEST_CASE(the_wrong_family_is_refused) {
  const error_code refused = asio::error::address_family_not_supported;
  BOOST_TEST(is(failure_of([] { std::ignore = endpoint(every_field).address(); }).code, refused));
  BOOST_TEST(is(failure_of([] { std::ignore = endpoint().infiniband(); }).code, refused));
  const sockaddr local{.sa_family = AF_UNIX, .sa_data = {}};
  BOOST_TEST(is(failure_of([&] { endpoint::from_native(local); }).code, error::malformed_address));
}

BOOST_AUTO_TEST_CASE(each_malformed_form_names_its_cause) {
  const std::vector<std::pair<std::string_view, std::string_view>> forms{
      {"", "port is missing"},
      {"192.0.2.1", "port is missing"},
      {"192.0.2.1:", "port is missing"},
      {"[::1]", "port is missing"},
      {"[::1]7471", "port is missing"},
      {"192.0.2.1:65536", "0 to 65535"},
      {"192.0.2.1:-1", "0 to 65535"},
      {"192.0.2.1:80x", "0 to 65535"},
      {"[::1:7471", "closing bracket"},
      {"2001:db8::1:7471", "goes in brackets"},
      {"rdma://192.0.2.1:7471", "takes a scheme"},
      {"localhost:7471", "needs a resolver"},
      {"192.0.2.256:1", "not an IP address"},
      {"192.0.2.1%1:1", "only IPv6"},
      {"[fe80::1%absent]:1", "no interface named \"absent\""},
      {std::string_view("192.0.2.1\0x:1", 13), "null character"},
      {"ib:[192.0.2.1]:1", "not a GID"},
      {"ib:[fe80::1%1]:1", "not a GID"},
      {"ib:[fe80::1]", "port is missing"},
      {"ib:[fe80::1]:65536", "0 to 65535"},
      {"ib:[fe80::1]:0x10000000000000000", "64-bit"},
      {"ib:[fe80::1]:1,pkey=0x10000", "16-bit"},
      {"ib:[fe80::1]:1,flow", "32-bit"},
      {"ib:[fe80::1]:1,lid=1", "\"lid\" is not one of"}};
  for (const auto& form : forms) {
    BOOST_TEST(mentions(failure_of([&] { make_endpoint(form.first); }), form.second));
    error_code ec;
    make_endpoint(form.first, ec);
    BOOST_TEST(is(ec, error::malformed_address));
    make_endpoint(":1", ec);
    BOOST_TEST(is(ec, {}));
  }
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE(remote_buffers)

BOOST_AUTO_TEST_CASE(the_wire_form_is_fixed) {
  const remote_buffer value{0x0102'0304'0506'0708, 0x1112'1314'1516'1718, 0x2122'2324};
  const std::string wire =
      "\x01\x02\x03\x04\x05\x06\x07\x08\x11\x12\x13\x14\x15\x16\x17\x18\x21\x22\x23\x24";
  BOOST_TEST(text_of(asio::buffer(value.encode())) == wire);
  BOOST_TEST((remote_buffer::decode(asio::buffer(wire)) == value));
  const std::string embedded = "-" + wire + "padding";
  BOOST_TEST((remote_buffer::decode(asio::buffer(embedded) + 1) == value));
}

BOOST_AUTO_TEST_CASE(short_or_overflowing_input_is_refused) {
  const auto decoding = [](const remote_buffer& value, std::size_t size) {
    const auto wire = value.encode();
    error_code ec;
    remote_buffer::decode(asio::buffer(wire, size), ec);
    return ec;
  };
  for (std::size_t size = 0; size < remote_buffer::encoded_size; ++size) {
    BOOST_TEST(is(decoding({}, size), error::malformed_remote_buffer));
  }
  BOOST_TEST(is(decoding({largest - 8, 8, 1}, 20), {}));
  BOOST_TEST(is(decoding({largest - 8, 10, 1}, 20), error::malformed_remote_buffer));
  BOOST_TEST(is(decoding({2, largest, 1}, 20), error::malformed_remote_buffer));
  BOOST_TEST(mentions(failure_of([] { remote_buffer::decode({}); }), "got 0 bytes of 20"));
}

BOOST_AUTO_TEST_CASE(a_slice_stays_inside) {
  const remote_buffer whole{1000, 100, 7};
  BOOST_TEST((whole.slice(40, 60) == remote_buffer{1040, 60, 7}));
  BOOST_TEST((whole.slice(100, 0) == remote_buffer{1100, 0, 7}));
  const auto slicing = [&](std::uint64_t offset, std::uint64_t length) {
    return failure_of([&] { std::ignore = whole.slice(offset, length); }).code;
  };
  BOOST_TEST(is(slicing(40, 61), error::out_of_range));
  BOOST_TEST(is(slicing(101, 0), error::out_of_range));
  BOOST_TEST(is(slicing(2, largest), error::out_of_range));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(every_error_has_its_own_message) {
  std::set<std::string> seen{"", error_category().message(-1)};
  for (int value = 1; value <= static_cast<int>(error::device_failure); ++value) {
    const error_code code = static_cast<error>(value);
    BOOST_TEST(code.category().name() == "rdmasio");
    BOOST_TEST(seen.insert(code.message()).second, "error " << value << ": " << code.message());
  }
}

}  // namespace
}  // namespace rdmasio::test
