// What each of Asio's socket options means for a `socket_core`. These need the engine's lock.
#pragma once

#include <rdmasio/detail/socket_option.hpp>

namespace rdmasio::detail {

class socket_core;

/// Both throw `no_protocol_option` for an option that is unknown. Setting also throws
/// `not_supported` for a value that cannot take effect.
void set_option(socket_core& socket, const socket_option& option);
void get_option(socket_core& socket, socket_option& option);

/// Throws `not_supported` for an option that only a client can choose.
void check_inheritable(const socket_option& option);

/// Whether `option` is `v6_only`. An acceptor that `is_bound` cannot take that, and this then
/// throws.
bool check_v6_only(const socket_option& option, bool is_bound);

/// Adds `option` to `list`, in place of an earlier value. This needs no lock.
void remember(option_list& list, socket_option option);

}  // namespace rdmasio::detail
