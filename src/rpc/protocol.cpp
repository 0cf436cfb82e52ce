#include "rpc/protocol.hpp"

#include <utility>

namespace rdmasio::detail::calls {
namespace {

void require(bool holds, std::string_view rule) {
  if (!holds) [[unlikely]] {
    violation(rule);
  }
}

void require_no_body(const frame& next) {
  require(next.body_size == 0, "a frame has a body that its kind does not");
}

}  // namespace

protocol::call_state* protocol::find(std::uint16_t slot) noexcept {
  return slot < calls_.size() && calls_[slot].is_open() ? &calls_[slot] : nullptr;
}

bool protocol::on_client_frame(const frame& next) {
  if (next.what == kind::call) {
    on_call(next);
  } else if (next.what == kind::goodbye) {
    require_no_body(next);
    require(!std::exchange(has_client_left_, true), "the client said goodbye twice");
  } else if (call_state* const call = find(next.slot)) {
    on_transfer(next, call->request, call->reply);
  } else {
    require(next.slot < calls_.size() &&
                (next.what == kind::data || next.what == kind::offer || next.what == kind::cancel),
            "a frame is for no call");
    return false;
  }
  return true;
}

void protocol::on_call(const frame& next) {
  require(!has_client_left_, "a call follows goodbye");
  require(next.slot < server_.max_calls, "the client has more calls than the server allows");
  require(find(next.slot) == nullptr, "a call takes the slot of one that is not answered");
  require(next.size <= server_.max_size, "a request is above the server's limit");
  const bool is_inline = next.size <= server_.inline_limit;
  require(next.body_size == (is_inline ? next.size : 0), "a call's body does not fit its size");
  if (next.slot >= calls_.size()) {
    calls_.resize(next.slot + std::size_t{1});
  }
  calls_[next.slot] = {
      {.size = next.size, .now = is_inline ? body::stage::over : body::stage::held},
      {.may_offer = next.may_offer}};
}

bool protocol::on_server_frame(const frame& next) {
  if (next.what == kind::goodbye) {
    require_no_body(next);
    require(!std::exchange(is_server_leaving_, true), "the server said goodbye twice");
    return true;
  }
  call_state* const call = find(next.slot);
  if (call == nullptr) {
    violation("a frame is for no call");
  }
  body& reply = call->reply;
  switch (next.what) {
    case kind::reply:
      on_reply(next, reply);
      call->request.now = body::stage::none;
      break;
    case kind::begin:
      require_no_body(next);
      require(reply.now == body::stage::none, "a reply begins twice");
      require(next.size > largest_part && next.size <= client_.max_size,
              "the size of a large reply is out of range");
      reply.size = next.size;
      reply.now = body::stage::wanted;
      break;
    case kind::pull:
      require_no_body(next);
      require(call->request.now == body::stage::held, "a pull is for no request that is held");
      call->request.now = body::stage::wanted;
      call->request.may_offer = next.may_offer;
      break;
    default:
      require(next.what != kind::cancel || reply.was_offered, "the server cancels no offer");
      on_transfer(next, reply, call->request);
  }
  return true;
}

void protocol::on_reply(const frame& next, const body& reply) const {
  require(reply.now != body::stage::offered, "a reply comes before its offer is answered");
  if (next.outcome == status::application) {
    require(next.argument != 0 && next.body_size <= longest_text,
            "an application's error lacks its code, or has too long a text");
  } else if (next.outcome != status::ok) {
    require_no_body(next);
  } else if (reply.now == body::stage::none) {
    require(next.body_size <= largest_part && next.body_size <= client_.max_size,
            "a reply is above the client's limit");
  } else {
    require_no_body(next);
    require(reply.now == body::stage::over && !reply.is_cancelled,
            "a reply succeeds before all of it was sent");
  }
}

/// The frames that both sides send. `sent` and `received` are as their sender sees them.
void protocol::on_transfer(const frame& next, body& sent, body& received) {
  const bool is_due = sent.now == body::stage::wanted && !sent.is_cancelled;
  switch (next.what) {
    case kind::data:
      require(is_due && next.body_size != 0 && next.body_size <= largest_part &&
                  next.body_size <= sent.size - sent.moved,
              "data comes that is not due");
      sent.moved += static_cast<std::uint32_t>(next.body_size);
      sent.now = sent.moved == sent.size ? body::stage::over : sent.now;
      break;
    case kind::offer:
      require(is_due && sent.may_offer && sent.moved == 0, "an offer comes that is not due");
      sent.now = body::stage::offered;
      sent.was_offered = true;
      break;
    case kind::taken:
      require_no_body(next);
      require(received.now == body::stage::offered, "an answer is for no offer");
      received.now = body::stage::over;
      break;
    case kind::cancel:
      require_no_body(next);
      require(!std::exchange(sent.is_cancelled, true), "a call is cancelled twice");
      break;
    default:
      violation("a frame is of a kind that only the other side sends");
  }
}

}  // namespace rdmasio::detail::calls
