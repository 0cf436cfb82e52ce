// A remote buffer, and every slice of one, lies within the address space.
#include <rdmasio/remote_buffer.hpp>

#include "input.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rdmasio;
  fuzz::input in(data, size);
  error_code ec;
  const remote_buffer whole = remote_buffer::decode(in.bytes(remote_buffer::encoded_size), ec);
  if (ec) {
    fuzz::require(ec == error::malformed_remote_buffer);
    return 0;
  }
  fuzz::require(std::memcmp(whole.encode().data(), data, remote_buffer::encoded_size) == 0);
  fuzz::require(whole.address + whole.size >= whole.address);
  const auto offset = in.next<std::uint64_t>();
  fuzz::allowing(error::out_of_range, [&] {
    const remote_buffer part = whole.slice(offset, in.next<std::uint64_t>());
    fuzz::require(part.address >= whole.address && part.size <= whole.size &&
                  part.address - whole.address <= whole.size - part.size);
  });
  return 0;
}
