#include <rdmasio/error.hpp>

#include "core/named_category.hpp"

namespace rdmasio {
namespace {

detail::error_words describe(int value) {
  switch (static_cast<error>(value)) {
    case error::rejected:
      return {"rejected", "the peer rejected the connection"};
    case error::malformed_address:
      return {"malformed_address",
              "malformed address; write it as 192.0.2.1:7471 or [2001:db8::1]:7471"};
    case error::no_device:
      return {"no_device", "this machine has no usable RDMA device; 'rdmasio doctor' says why"};
    case error::no_device_for_address:
      return {"no_device_for_address",
              "no RDMA device serves this address; 'rdmasio doctor ADDRESS' says why"};
    case error::private_data_too_long:
      return {"private_data_too_long", "too much private data; send the rest once connected"};
    case error::unregistered_buffer:
      return {"unregistered_buffer",
              "the buffer is not registered; use a slice of a region from domain().allocate()"};
    case error::foreign_buffer:
      return {"foreign_buffer",
              "the buffer belongs to another protection domain; allocate it from this "
              "connection's domain()"};
    case error::foreign_domain:
      return {"foreign_domain",
              "the protection domain belongs to another device; use one of the device that "
              "serves the address"};
    case error::out_of_range:
      return {"out_of_range", "the range does not fit the buffer; check its offset and length"};
    case error::misaligned:
      return {"misaligned", "the target of an atomic is misaligned; use a multiple of 8 bytes"};
    case error::too_many_slices:
      return {"too_many_slices",
              "too many slices for one transfer; raise max_slices, or split the transfer"};
    case error::malformed_remote_buffer:
      return {"malformed_remote_buffer",
              "the bytes are not a remote buffer; the peer should send remote_buffer::encode()"};
    case error::locked_memory_limit:
      return {"locked_memory_limit",
              "the locked-memory limit is reached; raise it with 'ulimit -l' or LimitMEMLOCK"};
    case error::invalid_option:
      return {"invalid_option", "an option or argument has an invalid value"};
    case error::exceeds_device_limit:
      return {"exceeds_device_limit", "the size is above the device's limit; ask for less"};
    case error::not_supported:
      return {"not_supported",
              "the device or connection lacks this feature; ask capabilities() first"};
    case error::wrong_state:
      return {"wrong_state", "the object cannot do this in its present state"};
    case error::remote_access_denied:
      return {"remote_access_denied",
              "the peer has not opened this memory for this access; check the key, range and "
              "access flags"};
    case error::message_too_long:
      return {"message_too_long",
              "the message is too long for its receiver; use larger buffers, or raise its limit"};
    case error::remote_operation_failed:
      return {"remote_operation_failed",
              "the peer's device refused the transfer; most often its receive buffer is too small"};
    case error::receiver_not_ready:
      return {"receiver_not_ready",
              "the peer posted no receive in time; it should call post_receive earlier"};
    case error::undelivered:
      return {"undelivered",
              "the connection ended before everything was sent; some data may not have arrived"};
    case error::device_removed:
      return {"device_removed", "the RDMA device was removed"};
    case error::device_failure:
      return {"device_failure", "the RDMA device reported a fault; the kernel log may say more"};
    case error::protocol_error:
      return {"protocol_error",
              "the peer speaks another protocol or broke its rules; both ends must use the same "
              "type of connection"};
  }
  return {};
}

}  // namespace

const boost::system::error_category& error_category() noexcept {
  static const detail::named_category instance(0x7264'6d61'7369'6f01, "rdmasio", describe,
                                               "unknown rdmasio error");
  return instance;
}

}  // namespace rdmasio
