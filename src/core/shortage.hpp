// Finds out which of the process's limits a call has run into. One errno stands for several, so
// each is checked before it is named.
#pragma once

#include <cstddef>
#include <rdmasio/diagnostics.hpp>
#include <string>
#include <string_view>

namespace rdmasio::detail {

bool is_descriptor_shortage(const error_code& code) noexcept;

/// The limit on descriptors or on RDMA objects that explains `code`, with its cure. Empty if none
/// does.
std::string explain_limit(const error_code& code);

/// The limit that keeps `size` more bytes from being mapped. Empty if none does.
std::string explain_mapping_limit(std::size_t size);

/// For a thread that could not be started.
diagnostics explain_thread_failure(std::string step);

/// Throws unless `count` more descriptors can be opened.
void require_descriptors(std::size_t count, std::string_view step);

}  // namespace rdmasio::detail
