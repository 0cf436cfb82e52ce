// Whatever parses prints as text that parses to the same.
#include <rdmasio/address_list.hpp>
#include <rdmasio/endpoint.hpp>

#include "input.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rdmasio;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  error_code ec;
  const endpoint parsed = make_endpoint(text, ec);
  fuzz::require(ec ? ec == error::malformed_address : make_endpoint(parsed.to_string()) == parsed);

  std::string listed;
  fuzz::allowing(error::malformed_address, [&] { listed = address_list(text).to_string(); });
  fuzz::require(listed.empty() || address_list(listed).to_string() == listed);
  return 0;
}
