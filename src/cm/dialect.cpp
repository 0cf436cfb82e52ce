#include "cm/dialect.hpp"

#include <algorithm>
#include <string_view>

#include "core/log.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view objection_prefix = "rdmasio: ";

/// Then one byte for the length, and the application's data.
constexpr std::string_view signature = "\xD2rj";
constexpr std::size_t rejection_header_size = signature.size() + 1;

std::string_view text_of(asio::const_buffer data) {
  return {static_cast<const char*>(data.data()), data.size()};
}

}  // namespace

private_data_limits dialect::limits(const id_facts& facts) const {
  const private_data_limits raw = facts.limits();
  return {room_in(raw.connect), room_in(raw.accept), raw.reject - rejection_header_size};
}

void dialect::check_length(const id_facts& facts, asio::const_buffer data,
                           std::size_t private_data_limits::* limit, const step_name& step) const {
  if (const std::size_t most = limits(facts).*limit; data.size() > most) {
    fail(error::private_data_too_long, step.text(), facts.device_name(),
         fmt::format("{} bytes; the limit on {} is {}", data.size(), to_string(facts.over), most));
  }
}

diagnostics dialect::turn_away_stranger(const loop& where, managed_id& request) const {
  const id_facts& facts = request.facts();
  std::string objection = objection_to(facts);
  if (objection.empty()) {
    request.speak(*this);
    return {};
  }
  const std::string words = std::string(objection_prefix) + objection;
  request.reject(asio::buffer(words, facts.limits().reject));
  diagnostics cause{error::protocol_error, "accept " + facts.addresses.remote.to_string(),
                    facts.device_name(), std::move(objection)};
  log(where, log_level::warning, "{}", cause);
  return cause;
}

void dialect::reject(managed_id& request, asio::const_buffer data) const {
  const id_facts& facts = request.facts();
  check_length(facts, data, &private_data_limits::reject, {"reject", facts.addresses.remote});
  std::string wrapped(signature);
  wrapped += static_cast<char>(data.size());
  wrapped += text_of(data);
  request.reject(asio::buffer(wrapped));
}

rejection dialect::unwrap(rejection received) {
  const std::string_view bytes = text_of(received.data());
  if (is_objection(received)) {
    received.data_.resize(std::min(bytes.find('\0'), bytes.size()));
  } else if (bytes.size() >= rejection_header_size && bytes.starts_with(signature)) {
    const auto length = static_cast<std::uint8_t>(bytes[signature.size()]);
    if (length <= bytes.size() - rejection_header_size) {
      received.data_ = copy_of(asio::buffer(received.data() + rejection_header_size, length));
      received.is_signed_ = true;
    }
  }
  return received;
}

bool dialect::is_objection(const rejection& received) noexcept {
  return !received.is_signed_ && text_of(received.data()).starts_with(objection_prefix);
}

}  // namespace rdmasio::detail
