#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <exception>
#include <rdmasio/diagnostics.hpp>
#include <string>

namespace rdmasio::detail {

/// The words of a server that has `max_connections`. Pools go by them, so they never change.
inline constexpr std::string_view server_is_full = "too many connections";

/// Describes whatever the application's code threw. Without a code it is `connection_aborted`.
diagnostics describe_exception(const std::exception_ptr& thrown, std::string step);

/// Writes to the logger of the executor's context. Takes the engine's lock.
void warn(const boost::asio::any_io_executor& executor, const diagnostics& failure);

}  // namespace rdmasio::detail
