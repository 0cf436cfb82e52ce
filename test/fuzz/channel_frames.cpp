// A peer that sends any frames, beside an end that offers, answers, resizes and receives. What
// passes the checks lies within its frame, its message and the budget.
#include <algorithm>
#include <map>
#include <vector>

#include "channel/channel_protocol.hpp"
#include "channel/frame_part.hpp"
#include "input.hpp"

namespace rdmasio::fuzz {
namespace {

using namespace detail;

constexpr channel_hello hello{
    .frames = 8, .max_message_size = 999, .eager_limit = 90, .budget = 512};
constexpr std::uint32_t grown_budget = 2048;

class conversation {
 public:
  void step(input& in) {
    const auto what = in.next<std::uint8_t>() % 8;
    const std::uint32_t size = in.next<std::uint8_t>();
    if (what < 3) {
      std::vector<std::byte> frame(what == 0 ? size + 200 : size);
      boost::asio::buffer_copy(boost::asio::buffer(frame), in.bytes(size));
      const std::size_t header = std::min(frame.size(), sizeof(frame_header));
      take(end_.on_frame(std::span(frame).first(header), std::span(frame).subspan(header)));
    } else if (what == 3) {
      end_.receive_budget().release(std::min(size, end_.receive_budget().held()));
    } else if (what == 4) {
      answer(size);
    } else if (end_.may_send()) {
      what == 5 ? resize(size) : send(size);
    }
    require(end_.receive_budget().held() <= grown_budget);
    require(end_.next_frame_size() <= large_frame_size(most_large_power));
    // A peer can have its credits used up, but cannot make us send beyond them.
    for (int frames = 0; end_.next_control_message(true) || update_credits(); ++frames) {
      require(frames <= UINT16_MAX);
    }
  }

 private:
  struct peer_offer {
    std::uint64_t left;
    bool is_pulled = false;
  };

  bool update_credits() {
    const bool is_due = end_.is_credit_update_due();
    if (is_due) {
      end_.credit_update();
    }
    return is_due;
  }

  void take_records(const channel_protocol::arrival& frame) {
    require(frame.continued.size() <= unfinished_);
    unfinished_ -= frame.continued.size();
    require(unfinished_ == 0 || (frame.argument == 0 && frame.unfinished.empty()));
    if (frame.argument != 0) {
      frame_part& copy = *frame_part::copy_of(frame.body, frame.argument).release();
      std::size_t total = 0;
      for (std::uint32_t i = 0; i < frame.argument; ++i) {
        total += record::prefix_size + copy.take().size();
      }
      require(total <= frame.body.size());
    }
    if (!frame.unfinished.empty()) {
      const std::size_t size = record::length_at(frame.unfinished.data());
      require(size <= hello.max_message_size &&
              frame.unfinished.size() - record::prefix_size < size);
      unfinished_ = size - (frame.unfinished.size() - record::prefix_size);
    }
  }

  void take(const channel_protocol::arrival& frame) {
    if (frame.kind == frame_kind::messages) {
      take_records(frame);
    } else if (frame.kind == frame_kind::abandon) {
      require(std::exchange(unfinished_, 0) != 0);
    } else if (frame.kind == frame_kind::offer) {
      std::uint64_t size = 0;
      for (const remote_buffer& range : channel_protocol::ranges_in(frame.body)) {
        size += range.size;
      }
      require(size != 0 && size <= hello.max_message_size && unfinished_ == 0);
      peers_[frame.argument] = {size};
    } else if (frame.kind == frame_kind::fragment) {
      peer_offer& offer = peers_.at(frame.argument);
      require(offer.is_pulled && frame.body.size() <= offer.left);
      offer.left -= frame.body.size();
    } else if (frame.kind >= frame_kind::taken && frame.kind <= frame_kind::pull) {
      require(frame.argument != 0 && frame.argument <= last_own_);
    } else if (frame.kind == frame_kind::close) {
      end_.on_close(frame, false);
    }
  }

  void answer(std::uint32_t choice) {
    const auto found =
        std::ranges::find_if(peers_, [](const auto& each) { return !each.second.is_pulled; });
    if (found == peers_.end()) {
      return;
    }
    found->second.is_pulled = choice % 2 == 0;
    end_.offers().answer(found->second.is_pulled ? frame_kind::pull : frame_kind::taken,
                         found->first);
    if (!found->second.is_pulled) {
      peers_.erase(found);
    }
  }

  void resize(std::uint32_t choice) {
    if (!end_.is_shrinking()) {
      is_grown_ = !is_grown_;
      end_.receive_budget().resize(choice % 2 == 0 ? grown_budget : hello.budget);
      is_grown_ ? end_.grow(hello.frames, least_large_power) : end_.shrink(hello.frames);
    }
  }

  void send(std::uint32_t choice) {
    if (choice % 4 == 0) {
      end_.flush();
    } else if (choice % 4 == 1) {
      end_.revoke({0, 1, 2});
    } else if (choice % 4 == 2) {
      end_.offers().withdraw(last_own_);
    } else if (end_.offers().can_open() && end_.send_budget().left() >= message_overhead) {
      last_own_ = end_.offers().open(choice);
      end_.offer({remote_buffer{0, choice, 1}});
    }
  }

  channel_protocol end_{hello, hello};
  std::map<std::uint32_t, peer_offer> peers_;
  std::size_t unfinished_ = 0;
  std::uint32_t last_own_ = 0;
  bool is_grown_ = false;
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
