#include <algorithm>
#include <array>
#include <rdmasio/error.hpp>

#include "core/failure.hpp"
#include "core/named_category.hpp"

namespace rdmasio {
namespace {

const char* name_in_asio(const error_code& code) {
  namespace of = boost::asio::error;
  using entry = std::pair<error_code, const char*>;
  const std::array names{
      entry{of::access_denied, "access_denied"},
      entry{of::address_family_not_supported, "address_family_not_supported"},
      entry{of::address_in_use, "address_in_use"},
      entry{of::already_connected, "already_connected"},
      entry{of::already_open, "already_open"},
      entry{of::already_started, "already_started"},
      entry{of::bad_descriptor, "bad_descriptor"},
      entry{of::broken_pipe, "broken_pipe"},
      entry{of::connection_aborted, "connection_aborted"},
      entry{of::connection_refused, "connection_refused"},
      entry{of::connection_reset, "connection_reset"},
      entry{of::eof, "eof"},
      entry{of::fault, "fault"},
      entry{of::host_not_found, "host_not_found"},
      entry{of::host_not_found_try_again, "host_not_found_try_again"},
      entry{of::host_unreachable, "host_unreachable"},
      entry{of::invalid_argument, "invalid_argument"},
      entry{of::message_size, "message_size"},
      entry{of::network_down, "network_down"},
      entry{of::network_reset, "network_reset"},
      entry{of::network_unreachable, "network_unreachable"},
      entry{of::no_buffer_space, "no_buffer_space"},
      entry{of::no_data, "no_data"},
      entry{of::no_descriptors, "no_descriptors"},
      entry{of::no_memory, "no_memory"},
      entry{of::no_permission, "no_permission"},
      entry{of::no_protocol_option, "no_protocol_option"},
      entry{of::no_recovery, "no_recovery"},
      entry{of::no_such_device, "no_such_device"},
      entry{of::not_connected, "not_connected"},
      entry{of::operation_aborted, "operation_aborted"},
      entry{of::operation_not_supported, "operation_not_supported"},
      entry{of::service_not_found, "service_not_found"},
      entry{of::shut_down, "shut_down"},
      entry{of::timed_out, "timed_out"},
      entry{of::try_again, "try_again"},  // `would_block` is the same code.
  };
  const auto* const found = std::ranges::find(names, code, &entry::first);
  return found != names.end() ? found->second : nullptr;
}

}  // namespace

std::string error_name(const error_code& code) {
  const auto* const own = dynamic_cast<const detail::named_category*>(&code.category());
  const char* const name = own != nullptr ? own->name_of(code.value()) : name_in_asio(code);
  return name != nullptr ? name : code.to_string();
}

}  // namespace rdmasio
