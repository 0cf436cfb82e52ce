#pragma once

#include <cstdint>
#include <iosfwd>
#include <string_view>

namespace rdmasio {

enum class transport : std::uint8_t { unknown, infiniband, roce, iwarp };

std::string_view to_string(transport value) noexcept;
std::ostream& operator<<(std::ostream& out, transport value);

}  // namespace rdmasio
