#include "netlink.hpp"

#include <infiniband/verbs.h>
#include <linux/rtnetlink.h>
#include <rdma/rdma_netlink.h>

#include <boost/asio/generic/raw_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

namespace rdmasio::command {
namespace {

template <class Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Zero where `bytes` is too short.
template <class Value>
Value value_in(std::string_view bytes) {
  Value value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string attribute(std::uint16_t type, std::uint32_t value) {
  return bytes_of(nlattr{.nla_len = sizeof(nlattr) + sizeof value, .nla_type = type}) +
         bytes_of(value);
}

/// Takes the first of the messages or attributes in `bytes`, and returns what follows its header.
std::string_view take_payload(std::string_view& bytes, std::size_t header, std::size_t length) {
  const std::string_view whole = bytes.substr(0, std::max(length, header));
  bytes.remove_prefix(std::min<std::size_t>(NLMSG_ALIGN(whole.size()), bytes.size()));
  return whole.substr(header);
}

std::vector<std::string_view> all_attributes(std::string_view bytes, int type) {
  std::vector<std::string_view> found;
  while (bytes.size() >= sizeof(nlattr)) {
    const auto header = value_in<nlattr>(bytes);
    const std::string_view payload = take_payload(bytes, sizeof header, header.nla_len);
    if ((header.nla_type & NLA_TYPE_MASK) == type) found.push_back(payload);
  }
  return found;
}

/// Empty if there is none.
std::string_view attribute_in(std::string_view bytes, int type) {
  const std::vector<std::string_view> found = all_attributes(bytes, type);
  return found.empty() ? std::string_view() : found.front();
}

/// The payloads of the kernel's answers, up to any error.
std::vector<std::string> ask(int family, int type, int flags, const std::string& payload) {
  boost::asio::io_context io(1);
  boost::asio::generic::raw_protocol::socket kernel(io);
  const nlmsghdr request{.nlmsg_len = static_cast<std::uint32_t>(sizeof(nlmsghdr) + payload.size()),
                         .nlmsg_type = static_cast<std::uint16_t>(type),
                         .nlmsg_flags = static_cast<std::uint16_t>(NLM_F_REQUEST | flags),
                         .nlmsg_seq = 1,
                         .nlmsg_pid = 0};
  boost::system::error_code failure;
  if (kernel.open({AF_NETLINK, family}, failure)) return {};
  const std::string sent = bytes_of(request) + payload;
  kernel.send(boost::asio::buffer(sent), 0, failure);
  std::vector<std::string> answers;
  std::string space(std::size_t{64} * 1024, '\0');
  while (!failure) {
    std::string_view bytes(space.data(), kernel.receive(boost::asio::buffer(space), 0, failure));
    while (bytes.size() >= sizeof(nlmsghdr)) {
      const auto header = value_in<nlmsghdr>(bytes);
      if (header.nlmsg_type == NLMSG_ERROR || header.nlmsg_type == NLMSG_DONE) return answers;
      answers.emplace_back(take_payload(bytes, sizeof header, header.nlmsg_len));
      if (flags != NLM_F_DUMP) return answers;
    }
  }
  return answers;
}

std::vector<std::string> dump_rdma(int command, const std::string& attributes) {
  return ask(NETLINK_RDMA, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), NLM_F_DUMP, attributes);
}

std::optional<std::uint32_t> index_of(const std::string& device) {
  for (const std::string& each : dump_rdma(RDMA_NLDEV_CMD_GET, {})) {
    if (attribute_in(each, RDMA_NLDEV_ATTR_DEV_NAME) == device + '\0') {
      return value_in<std::uint32_t>(attribute_in(each, RDMA_NLDEV_ATTR_DEV_INDEX));
    }
  }
  return std::nullopt;
}

}  // namespace

unsigned interface_of_route(const boost::asio::ip::address_v4& source,
                            const boost::asio::ip::address_v4& target) {
  rtmsg route{};
  route.rtm_family = AF_INET;
  route.rtm_dst_len = route.rtm_src_len = 32;
  const std::vector<std::string> answers =
      ask(NETLINK_ROUTE, RTM_GETROUTE, 0,
          bytes_of(route) + attribute(RTA_SRC, htobe32(source.to_uint())) +
              attribute(RTA_DST, htobe32(target.to_uint())));
  if (answers.empty()) return 0;
  return value_in<std::uint32_t>(attribute_in(answers.front().substr(sizeof route), RTA_OIF));
}

bool has_failed_gsi(const std::string& device, std::uint8_t port) {
  constexpr std::uint8_t gsi = 1;  // The kernel's IB_QPT_GSI, which libibverbs has no name for.
  const std::optional<std::uint32_t> index = index_of(device);
  if (!index) return false;
  const std::string wanted =
      attribute(RDMA_NLDEV_ATTR_DEV_INDEX, *index) + attribute(RDMA_NLDEV_ATTR_PORT_INDEX, port);
  for (const std::string& answer : dump_rdma(RDMA_NLDEV_CMD_RES_QP_GET, wanted)) {
    const std::string_view table = attribute_in(answer, RDMA_NLDEV_ATTR_RES_QP);
    for (const std::string_view pair : all_attributes(table, RDMA_NLDEV_ATTR_RES_QP_ENTRY)) {
      if (value_in<std::uint8_t>(attribute_in(pair, RDMA_NLDEV_ATTR_RES_TYPE)) == gsi) {
        return value_in<std::uint8_t>(attribute_in(pair, RDMA_NLDEV_ATTR_RES_STATE)) == IBV_QPS_ERR;
      }
    }
  }
  return false;
}

}  // namespace rdmasio::command
