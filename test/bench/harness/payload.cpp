#include "harness/payload.hpp"

#include <stdexcept>
#include <string>

namespace rdmasio::bench {
namespace {

// Never zero, and different at every offset, so that a missing or misplaced block shows.
constexpr std::uint64_t word_at(std::size_t offset) {
  constexpr std::uint64_t odd_multiplier = 0x9E3779B97F4A7C15;
  return (offset + 1) * odd_multiplier;
}

void require_bulk_size(std::size_t size) {
  if (size != bulk_memory_size && size != paged_memory_size) {
    throw std::runtime_error("no workload has " + std::to_string(size) + " bytes of bulk memory");
  }
}

}  // namespace

void throw_bad_message(std::uint64_t number, std::size_t size) {
  throw std::runtime_error("expected message " + std::to_string(number) + ", but received " +
                           std::to_string(size) + " other bytes");
}

void fill_bulk(std::span<std::byte> memory) {
  require_bulk_size(memory.size());
  for (std::size_t offset = 0; offset < memory.size(); offset += sizeof(std::uint64_t)) {
    const std::uint64_t word = word_at(offset);
    std::memcpy(&memory[offset], &word, sizeof word);
  }
}

void check_bulk(std::span<const std::byte> memory) {
  require_bulk_size(memory.size());
  for (std::size_t offset = 0; offset < memory.size(); offset += sizeof(std::uint64_t)) {
    std::uint64_t word = 0;
    std::memcpy(&word, &memory[offset], sizeof word);
    if (word != word_at(offset)) {
      throw std::runtime_error("bulk data is wrong at byte " + std::to_string(offset));
    }
  }
}

}  // namespace rdmasio::bench
