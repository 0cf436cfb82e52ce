#include <algorithm>
#include <array>
#include <cerrno>
#include <rdmasio/rejection.hpp>
#include <span>
#include <string_view>

#include "cm/path_mtu.hpp"
#include "core/failure.hpp"

namespace rdmasio {
namespace {

constexpr int no_listener_reason = 8;
constexpr int consumer_reason = 28;
constexpr int no_listener_lookup = 1;
constexpr int consumer_lookup = 2;

constexpr std::array<std::string_view, 36> infiniband_reasons{
    "",
    "the peer has no queue pair to spare",
    "the peer has no end-to-end context to spare",
    "the peer is out of resources",
    "the handshake timed out, or the other side gave up",
    "the peer does not support the request",
    "the peer does not know the communication id",
    "the communication id belongs to another connection",
    "nobody listens on that port",
    "the listener uses another transport type",
    "the peer holds a stale connection for this queue pair",
    "the reliable-datagram channel does not exist",
    "the primary path has a bad GID",
    "the primary path has a bad LID",
    "the primary path has a bad service level",
    "the primary path has a bad traffic class",
    "the primary path has a bad hop limit",
    "the primary path has a bad packet rate",
    "the alternate path has a bad GID",
    "the alternate path has a bad LID",
    "the alternate path has a bad service level",
    "the alternate path has a bad traffic class",
    "the alternate path has a bad hop limit",
    "the alternate path has a bad packet rate",
    "the peer redirects to another port and connection manager",
    "the peer redirects to another port",
    "the peer cannot use the path's MTU",
    "the peer has too few responder resources",
    "the peer refused or dropped the request",
    "the peer cannot use the receiver-not-ready retry count",
    "the communication id is in use already",
    "the peer does not support this version of the connection manager",
    "the primary path has a bad flow label",
    "the alternate path has a bad flow label",
    "",
    "the peer does not support the vendor option",
};

constexpr std::array<std::string_view, 6> lookup_statuses{
    "",
    "nobody listens on that port",
    "the peer refused or dropped the lookup",
    "the peer has no queue pair for that service",
    "the peer redirects the lookup",
    "the peer does not support this version of the connection manager",
};

std::string_view entry_of(std::span<const std::string_view> table, int status) {
  const auto index = static_cast<std::size_t>(status);
  return index < table.size() ? table[index] : "";
}

std::string iwarp_reason(int status) {
  switch (status) {
    case -ECONNREFUSED:
      return "the peer refused the request, or nobody listens";
    case -ECONNRESET:
      return "the peer refused or dropped the request";
    case -ETIMEDOUT:
      return "the peer did not answer the request";
    default:
      return status < 0 && status > -4096 ? boost::system::system_category().message(-status) : "";
  }
}

}  // namespace

bool is_consumer_reject(transport over, int status) noexcept {
  switch (over) {
    case transport::infiniband:
    case transport::roce:
      return status == consumer_reason;
    case transport::iwarp:
      return status == -ECONNREFUSED;
    case transport::unknown:
      break;
  }
  return false;
}

rejection::rejection(rdmasio::transport over, source from, int status,
                     boost::asio::const_buffer data)
    : transport_(over), source_(from), status_(status), data_(data.size()) {
  boost::asio::buffer_copy(boost::asio::buffer(data_), data);
}

refuser rejection::refused_by() const noexcept {
  if (source_ == source::none || transport_ == rdmasio::transport::unknown) {
    return refuser::unknown;
  }
  const bool is_iwarp = transport_ == rdmasio::transport::iwarp;
  const bool may_be_application =
      (source_ == source::lookup && status_ == consumer_lookup) ||
      (source_ == source::reply &&
       (is_consumer_reject(transport_, status_) || (is_iwarp && status_ == -ECONNRESET)));
  if (!may_be_application || (!is_signed_ && detail::mtu_mismatch::decode(data()))) {
    return refuser::stack;
  }
  // The peer's RDMA stack sends the same status for a dropped request, but never with private data.
  // iWARP does not pad private data, so there even zeros count as data.
  const bool has_data =
      is_iwarp ? !data_.empty()
               : std::ranges::any_of(data_, [](std::byte each) { return each != std::byte{0}; });
  return has_data || is_signed_ ? refuser::application : refuser::unknown;
}

bool rejection::nobody_listens() const noexcept {
  switch (source_) {
    case source::reply:
      return status_ == no_listener_reason && (transport_ == rdmasio::transport::infiniband ||
                                               transport_ == rdmasio::transport::roce);
    case source::lookup:
      return status_ == no_listener_lookup;
    case source::tcp_connect:
      return status_ == -ECONNREFUSED;
    case source::none:
      break;
  }
  return false;
}

std::string rejection::message() const {
  if (source_ == source::none) {
    return {};
  }
  std::string reason;
  if (nobody_listens()) {
    reason = infiniband_reasons[no_listener_reason];
  } else if (const auto mismatch = detail::mtu_mismatch::decode(data()); mismatch && !is_signed_) {
    reason = mismatch->message();
  } else if (refused_by() == refuser::application) {
    reason = "the peer's application refused";
  } else if (source_ == source::lookup) {
    reason = entry_of(lookup_statuses, status_);
  } else if (transport_ == rdmasio::transport::iwarp) {
    reason = iwarp_reason(status_);
  } else if (transport_ != rdmasio::transport::unknown) {
    reason = entry_of(infiniband_reasons, status_);
  }
  return fmt::format("{}: {} status {}", reason.empty() ? "unknown reason" : reason,
                     to_string(transport_), status_);
}

}  // namespace rdmasio
