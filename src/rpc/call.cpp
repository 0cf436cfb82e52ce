#include <rdmasio/rpc/service.hpp>

#include "rpc/server_link.hpp"

namespace rdmasio::rpc {

std::string_view call::method() const noexcept { return state_->method->name; }

boost::asio::const_buffer call::request() const noexcept {
  return state_->is_on_demand() ? boost::asio::mutable_buffer() : state_->owned.data();
}

std::size_t call::request_size() const noexcept { return state_->incoming_size; }

message call::take_request() noexcept {
  if (state_->is_on_demand()) {
    return {};
  }
  state_->is_received = true;
  return std::move(state_->owned);
}

std::optional<std::chrono::steady_clock::time_point> call::deadline() const noexcept {
  if (state_->expiry == std::chrono::steady_clock::time_point::max()) {
    return std::nullopt;
  }
  return state_->expiry;
}

endpoint call::remote_endpoint() const noexcept { return link_->peer(); }

protection_domain call::domain() const noexcept { return link_->domain(); }

void call::start_receive(detail::operation_for<std::size_t>& op, const into& destination) {
  link_->start_receive(op, *state_, destination);
}

void call::start_reply(detail::operation& op, const detail::body_view& body) {
  link_->start_reply(op, *state_, body);
}

void call::fail(std::int32_t code, std::string_view text) { link_->fail_call(*state_, code, text); }

}  // namespace rdmasio::rpc
