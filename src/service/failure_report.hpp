#pragma once

#include <exception>
#include <rdmasio/diagnostics.hpp>
#include <string>

namespace rdmasio::detail {

/// The rejection reason of a server that is at `max_connections`. Pools match this text, so it must
/// never change.
inline constexpr std::string_view server_is_full = "too many connections";

/// Describes whatever the application's code threw. An exception without an error code becomes
/// `connection_aborted`, except that `std::bad_alloc` is `no_memory`.
diagnostics describe_exception(const std::exception_ptr& thrown, std::string step);

}  // namespace rdmasio::detail
