#include "cm/handshake_codec.hpp"

#include <algorithm>
#include <string_view>

#include "core/log.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view incompatibility_prefix = "rdmasio: ";

/// Starts an application's rejection. One length byte and the application's data follow.
constexpr std::string_view signature = "\xD2rj";
constexpr std::size_t rejection_header_size = signature.size() + 1;

std::string_view text_of(asio::const_buffer data) {
  return {static_cast<const char*>(data.data()), data.size()};
}

}  // namespace

private_data_limits handshake_codec::limits(const connection_info& info) const {
  const private_data_limits raw = info.limits();
  return {room_in(raw.connect), room_in(raw.accept), raw.reject - rejection_header_size};
}

void handshake_codec::check_length(const connection_info& info, asio::const_buffer data,
                                   std::size_t private_data_limits::* limit,
                                   const step_name& step) const {
  if (const std::size_t most = limits(info).*limit; data.size() > most) {
    fail(error::private_data_too_long, step.text(), info.device_name(),
         fmt::format("{} bytes; the limit on {} is {}", data.size(), to_string(info.over), most));
  }
}

diagnostics handshake_codec::reject_if_incompatible(io_engine& engine, managed_id& request) const {
  const connection_info& info = request.info();
  std::string problem = validate(info);
  if (problem.empty()) {
    request.set_codec(*this);
    return {};
  }
  const std::string reason = std::string(incompatibility_prefix) + problem;
  request.reject(asio::buffer(reason, info.limits().reject));
  diagnostics cause{error::protocol_error, "accept " + info.addresses.remote.to_string(),
                    info.device_name(), std::move(problem)};
  log(engine, events::client_refused, info.label(), cause);
  return cause;
}

void handshake_codec::reject(managed_id& request, asio::const_buffer data) const {
  const connection_info& info = request.info();
  check_length(info, data, &private_data_limits::reject, {"reject", info.addresses.remote});
  std::string wrapped(signature);
  wrapped += static_cast<char>(data.size());
  wrapped += text_of(data);
  request.reject(asio::buffer(wrapped));
}

rejection handshake_codec::unwrap(rejection received) {
  const std::string_view bytes = text_of(received.data());
  if (is_incompatibility(received)) {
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

bool handshake_codec::is_incompatibility(const rejection& received) noexcept {
  return !received.is_signed_ && text_of(received.data()).starts_with(incompatibility_prefix);
}

}  // namespace rdmasio::detail
