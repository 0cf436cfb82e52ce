#include "json_report.hpp"

#include <algorithm>
#include <boost/json/src.hpp>

#include "output.hpp"
#include "tasks.hpp"

namespace rdmasio::command {
namespace {

/// A name that scripts can rely on, as they cannot on a message.
std::string_view name_of(const error_code& code) {
  using entry = std::pair<error_code, std::string_view>;
  const std::array names{
      entry{error::rejected, "rejected"},
      entry{error::no_device, "no_device"},
      entry{error::no_device_for_address, "no_device_for_address"},
      entry{error::locked_memory_limit, "locked_memory_limit"},
      entry{error::protocol_error, "protocol_error"},
      entry{asio::error::connection_refused, "connection_refused"},
      entry{asio::error::connection_reset, "disconnected"},
      entry{asio::error::broken_pipe, "disconnected"},
      entry{asio::error::eof, "disconnected"},
      entry{asio::error::timed_out, "timed_out"},
      entry{asio::error::host_unreachable, "unreachable"},
      entry{asio::error::network_unreachable, "unreachable"},
      entry{asio::error::host_not_found, "host_not_found"},
      entry{asio::error::host_not_found_try_again, "host_not_found"},
  };
  const auto* const found = std::ranges::find(names, code, &entry::first);
  return found == names.end() ? "other" : found->second;
}

error_code code_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const boost::system::system_error& caught) {
    return caught.code();
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

json::value json_of(const std::exception_ptr& failure) {
  if (!failure) return nullptr;
  return {{"code", name_of(code_of(failure))}, {"message", printable(message_of(failure))}};
}

json::value json_of(const histogram& times) {
  if (times.count() == 0) return nullptr;
  return {{"min", times.min().count()},          {"mean", times.mean().count()},
          {"p50", times.percentile(50).count()}, {"p90", times.percentile(90).count()},
          {"p99", times.percentile(99).count()}, {"p999", times.percentile(99.9).count()},
          {"max", times.max().count()}};
}

void print_json(const json::object& report) { print("{}", json::serialize(report)); }

}  // namespace rdmasio::command
