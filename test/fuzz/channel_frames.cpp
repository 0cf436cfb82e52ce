// A peer that sends any frames, beside an application that offers, pulls and receives. What passes
// the checks lies within its frame, its destination and the budget.
#include <vector>

#include "channel/channel_protocol.hpp"
#include "channel/message_batch.hpp"
#include "input.hpp"

namespace rdmasio::fuzz {
namespace {

using namespace detail;

constexpr channel_hello hello{
    .frames = 8, .max_message_size = 999, .eager_limit = 90, .budget = 512};

class conversation {
 public:
  void step(input& in) {
    const auto what = in.next<std::uint8_t>();
    const std::uint32_t size = in.next<std::uint8_t>();
    if (what % 4 == 0) {
      std::vector<std::byte> frame(size);
      boost::asio::buffer_copy(boost::asio::buffer(frame), in.bytes(size));
      take(end_.on_frame(frame, false));
    } else if (what % 4 == 1 && end_.may_send()) {
      send(size);
    } else if (what % 4 == 2 && end_.may_send() && end_.can_pull()) {
      pulled_ = std::min(size, unarrived_);
      end_.pull(pulled_, (what & 4U) != 0 ? std::optional(remote_buffer()) : std::nullopt);
    } else if (!held_.empty()) {
      end_.release(held_.back());
      cost_ -= held_.back() + message_overhead;
      held_.pop_back();
    }
    require(cost_ <= hello.budget);
    for (int frames = 0; end_.next_control_message(true) || end_.next_credit_update(); ++frames) {
      require(frames < 100);
    }
  }

 private:
  void hold(std::size_t size) {
    held_.push_back(size);
    cost_ += size + message_overhead;
  }

  void take(const channel_protocol::arrival& frame) {
    if (frame.kind == frame_kind::messages) {
      message_batch& copy = message_batch::copying(frame.body, frame.argument);
      std::size_t total = 0;
      for (std::uint32_t i = 0; i < frame.argument; ++i) {
        hold(copy.take().size());
        total += record::prefix_size + held_.back();
      }
      require(total <= frame.body.size());
    } else if (frame.kind == frame_kind::offer) {
      require(frame.argument <= hello.max_message_size);
      unarrived_ = frame.argument;
      hold(0);
    } else if (frame.kind == frame_kind::fragment || frame.kind == frame_kind::written) {
      const auto size =
          frame.body.empty() ? frame.argument : static_cast<std::uint32_t>(frame.body.size());
      require(size <= pulled_ && size <= unarrived_);
      pulled_ -= size;
      unarrived_ -= size;
    }
  }

  void send(std::uint32_t size) {
    const std::optional<channel_protocol::request> asked = end_.asked();
    if (!end_.is_offering()) {
      if (end_.has_budget_for(0)) {
        unsent_ = size + 1;
        end_.offer(unsent_);
      }
    } else if (!asked) {
      end_.withdraw();
    } else {
      require(asked->length <= unsent_);
      unsent_ -= asked->length;
      if (asked->window) {
        end_.write(asked->length);
        end_.written();
      } else {
        end_.fragment(asked->length);
      }
    }
  }

  channel_protocol end_{hello, hello};
  std::vector<std::size_t> held_;
  std::size_t cost_ = 0;
  std::uint32_t unarrived_ = 0;
  std::uint32_t pulled_ = 0;
  std::uint32_t unsent_ = 0;
};

}  // namespace
}  // namespace rdmasio::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rdmasio::fuzz::input in(data, size);
  rdmasio::fuzz::allowing(rdmasio::error::protocol_error, [&] {
    for (rdmasio::fuzz::conversation talk; !in.is_spent();) {
      talk.step(in);
    }
  });
  return 0;
}
