// The addresses that an entry of a list stands for when it is listened on.
#pragma once

#include <future>
#include <rdmasio/endpoint.hpp>
#include <string>
#include <vector>

namespace rdmasio::detail {

/// Blocks, and throws if there are none.
std::vector<endpoint> look_up_for_listening(const std::string& where);

/// The same on a helper thread. The result is empty if it fails.
std::future<std::vector<endpoint>> look_up_for_listening_later(std::string where);

}  // namespace rdmasio::detail
