// Two ends of the protocol under seeded schedules, with windows that grow and shrink.
#include <algorithm>
#include <deque>
#include <map>
#include <random>

#include "channel/frames.hpp"

namespace rdmasio::test {
namespace {

using detail::channel_hello;
using detail::channel_protocol;
using detail::control_frame;
using detail::frame_kind;
using detail::message_overhead;
using detail::record;

constexpr std::uint8_t large_power = detail::least_large_power;

/// How often each kind of frame was taken, in all runs.
using tally = std::map<frame_kind, unsigned>;

/// One end with an application that sends, receives, gives up and closes at random, and with
/// buffers that come and go. Each of its steps returns whether it could be taken.
class model_end {
 public:
  model_end(const channel_hello& own, const channel_hello& peer, std::mt19937& random, tally& seen)
      : protocol(own, peer),
        random_(random),
        seen_(seen),
        first_window_(own.frames),
        first_budget_(own.budget),
        buffers_(own.frames, protocol.frame_size()),
        changes_left_(pick(0, 8)),
        requests_left_(pick(0, 10)) {
    for (std::size_t left = pick(0, 60); left != 0; --left) {
      const std::size_t largest = pick(0, 4) == 0 ? own.max_message_size : protocol.eager_limit();
      given_.push_back({pattern(pick(0, largest), static_cast<unsigned>(random_()))});
    }
  }

  bool take_frame(model_end& peer) {
    if (peer.wire_.empty()) {
      return false;
    }
    std::string bytes = std::move(peer.wire_.front());
    peer.wire_.pop_front();
    BOOST_REQUIRE_MESSAGE(!buffers_.empty() && bytes.size() <= buffers_.front(),
                          "a frame finds a buffer that it fits");
    buffers_.pop_front();
    const auto next = test::take_frame(protocol, std::as_writable_bytes(std::span(bytes)));
    ++seen_[next.kind];
    next.kind == frame_kind::messages ? take_records(next) : take_other(next);
    // Large buffers come back only some time later.
    while (!is_grown_ && buffers_.size() < first_window_) {
      buffers_.push_back(protocol.frame_size());
    }
    update_window();
    BOOST_REQUIRE(protocol.receive_budget().held() <= 8 * first_budget_);
    return true;
  }

  bool send() {
    if (!protocol.may_send()) {
      return false;
    }
    const auto pulled =
        std::ranges::find_if(offered_, [](auto& each) { return each.second->is_pulled; });
    if (pulled != offered_.end()) {
      return send_fragment(pulled->first, *pulled->second);
    }
    return next_ != given_.size() && (offer() || send_records());
  }

  bool give_up() {
    if (pick(0, 30) != 0) {
      return false;
    }
    if (next_ != given_.size() && given_[next_].is_begun && protocol.may_send()) {
      wire_.push_back(bytes_of(protocol.abandon()));
      ++next_;
      return true;
    }
    if (offered_.empty() || std::exchange(offered_.begin()->second->is_withdrawn, true)) {
      return false;
    }
    protocol.offers().withdraw(offered_.begin()->first);
    if (offered_.begin()->second->is_pulled) {
      offered_.erase(offered_.begin());
    }
    return true;
  }

  bool receive(const model_end& peer) {
    if (arrived_.empty()) {
      return false;
    }
    entry& first = arrived_.front();
    if (first.offer != 0 && !std::exchange(first.is_answered, true)) {
      const bool reads = pick(0, 1) == 0;
      const frame_kind fetch = reads ? frame_kind::taken : frame_kind::pull;
      protocol.offers().answer(first.is_withdrawn ? frame_kind::declined : fetch, first.offer);
      first.bytes = reads && !first.is_withdrawn ? peer.offered_.at(first.offer)->bytes : "";
      first.is_taken = reads && !first.is_withdrawn;
      return true;
    }
    const std::size_t placed = first.offer == 0 ? first.bytes.size() - first.released : 0;
    protocol.receive_budget().release(placed);
    first.released += placed;
    if (first.bytes.size() < first.size && !first.is_withdrawn) {
      return placed != 0;
    }
    protocol.receive_budget().release(message_overhead);
    if (!first.is_withdrawn) {
      received.push_back(std::move(first.bytes));
    }
    arrived_.pop_front();
    return true;
  }

  bool resize() {
    if (is_grown_ && buffers_.size() < 20 && pick(0, buffers_.size() < 3 ? 0 : 9) == 0) {
      buffers_.push_back(detail::large_frame_size(large_power));
      update_window();
      return true;
    }
    if (changes_left_ == 0 || !protocol.may_send() || protocol.is_shrinking() || pick(0, 9) != 0) {
      return false;
    }
    --changes_left_;
    const auto posted = static_cast<std::uint16_t>(buffers_.size());
    is_grown_ = !is_grown_;
    protocol.receive_budget().resize(first_budget_ << pick(0, 3));
    wire_.push_back(
        bytes_of(is_grown_ ? protocol.grow(posted, large_power) : protocol.shrink(posted)));
    while (!is_grown_ && buffers_.size() < first_window_) {
      buffers_.push_back(protocol.frame_size());
    }
    update_window();
    return true;
  }

  bool request() {
    if (!protocol.may_send()) {
      return false;
    }
    if (const auto& asked = protocol.peer_revocations(); asked.made != asked.answered) {
      wire_.push_back(bytes_of(protocol.revoked(asked.made)));
      return true;
    }
    if (requests_left_ == 0) {
      return false;
    }
    --requests_left_;
    wire_.push_back(bytes_of(pick(0, 1) == 0 ? protocol.flush() : protocol.revoke({0, 1, 2})));
    return true;
  }

  bool keep_up() {
    std::optional<control_frame> due = protocol.next_control_message(has_sent_all());
    if (!due && protocol.is_credit_update_due()) {
      due = protocol.credit_update();
    }
    if (due) {
      wire_.push_back(bytes_of(*due));
    }
    return due.has_value();
  }

  [[nodiscard]] bool has_sent_all() const { return next_ == given_.size() && offered_.empty(); }

  [[nodiscard]] std::vector<std::string> sent() const {
    std::vector<std::string> all;
    for (const gift& each : given_) {
      if (each.has_succeeded) {
        all.push_back(each.bytes);
      }
    }
    return all;
  }

  /// Whether every request is answered, and no large buffer is posted that is not wanted.
  [[nodiscard]] bool is_settled() const {
    return protocol.own_flushes().answered == protocol.own_flushes().made &&
           protocol.own_revocations().answered == protocol.own_revocations().made &&
           (is_grown_ ||
            std::ranges::count(buffers_, protocol.frame_size()) == std::ssize(buffers_));
  }

  channel_protocol protocol;
  std::vector<std::string> received;

 private:
  struct gift {
    std::string bytes;
    std::size_t sent = 0;
    bool is_begun = false;
    bool is_pulled = false;
    bool is_withdrawn = false;
    bool has_succeeded = false;
  };

  struct entry {
    std::size_t size = 0;
    std::string bytes{};
    std::uint32_t offer = 0;
    std::size_t released = 0;
    bool is_answered = false;
    bool is_taken = false;
    bool is_withdrawn = false;
  };

  std::size_t pick(std::size_t least, std::size_t most) {
    return least + (random_() % (most - least + 1));
  }

  void update_window() {
    protocol.credits().resize(is_grown_ ? static_cast<std::uint16_t>(buffers_.size())
                                        : first_window_);
  }

  void take_records(const channel_protocol::arrival& next) {
    if (!next.continued.empty()) {
      arrived_.back().bytes += text_of({next.continued.data(), next.continued.size()});
    }
    const std::byte* start = next.body.data();
    for (std::uint32_t i = 0; i < next.argument; ++i) {
      const std::size_t size = record::length_at(start);
      arrived_.push_back({size, text_of({start + record::prefix_size, size})});
      start += record::stride(size);
    }
    if (!next.unfinished.empty()) {
      const auto bytes = next.unfinished.subspan(record::prefix_size);
      arrived_.push_back(
          {record::length_at(next.unfinished.data()), text_of({bytes.data(), bytes.size()})});
    }
  }

  void take_other(const channel_protocol::arrival& next) {
    const auto offer = std::ranges::find(arrived_, next.argument, &entry::offer);
    if (next.kind == frame_kind::offer) {
      arrived_.push_back({channel_protocol::ranges_in(next.body).front().size, {}, next.argument});
    } else if (next.kind == frame_kind::fragment) {
      offer->bytes += text_of({next.body.data(), next.body.size()});
    } else if (next.kind == frame_kind::abandon) {
      arrived_.back().is_withdrawn = true;
    } else if (next.kind == frame_kind::withdraw && offer != arrived_.end()) {
      offer->is_withdrawn = !offer->is_taken;
    } else if (next.kind >= frame_kind::taken && next.kind <= frame_kind::pull) {
      gift& answered = *offered_.at(next.argument);
      answered.has_succeeded = next.kind == frame_kind::taken;
      answered.is_pulled = true;
      if (next.kind != frame_kind::pull || answered.is_withdrawn) {
        offered_.erase(next.argument);
      }
    }
  }

  bool offer() {
    gift& first = given_[next_];
    if (first.is_begun || first.bytes.size() % 3 != 1 || !protocol.offers().can_open() ||
        protocol.send_budget().left() < message_overhead) {
      return false;
    }
    offered_[protocol.offers().open(static_cast<std::uint32_t>(first.bytes.size()))] = &first;
    wire_.push_back(bytes_of(protocol.offer({remote_buffer{0, first.bytes.size(), 1}})));
    ++next_;
    return true;
  }

  bool send_fragment(std::uint32_t id, gift& pulled) {
    const std::string part = pulled.bytes.substr(pulled.sent, pick(1, room()));
    pulled.sent += part.size();
    protocol.offers().count_fragment(id, part.size());
    wire_.push_back(bytes_of(protocol.data(frame_kind::fragment, id)) + part);
    pulled.has_succeeded = pulled.sent == pulled.bytes.size();
    if (pulled.has_succeeded) {
      offered_.erase(id);
    }
    return true;
  }

  [[nodiscard]] std::size_t room() const {
    return protocol.next_frame_size() - sizeof(detail::frame_header);
  }

  bool send_records() {
    detail::byte_budget& budget = protocol.send_budget();
    const std::size_t most = pick(0, 1) == 0 ? room() : pick(record::prefix_size, room());
    std::string body;
    std::uint32_t begun = 0;
    for (bool goes_on = true; goes_on && next_ != given_.size(); goes_on &= pick(0, 5) != 0) {
      gift& first = given_[next_];
      if (!first.is_begun) {
        const std::size_t start = record::start_after(body.size());
        if (start + record::prefix_size > most || budget.left() < message_overhead) {
          break;
        }
        body.resize(start);
        body += prefix_for(first.bytes.size());
        budget.charge(message_overhead);
        first.is_begun = true;
        ++begun;
      }
      const std::string part =
          first.bytes.substr(first.sent, std::min<std::size_t>(most - body.size(), budget.left()));
      budget.charge(part.size());
      body += part;
      first.sent += part.size();
      goes_on = first.has_succeeded = first.sent == first.bytes.size();
      next_ += goes_on ? 1U : 0U;
    }
    if (!body.empty()) {
      wire_.push_back(bytes_of(protocol.data(frame_kind::messages, begun)) + body);
    }
    return !body.empty();
  }

  std::mt19937& random_;
  tally& seen_;
  std::uint16_t first_window_;
  std::uint32_t first_budget_;
  std::deque<std::size_t> buffers_;  // The sizes of those that are posted.
  std::size_t changes_left_;
  std::size_t requests_left_;
  bool is_grown_ = false;

  std::deque<gift> given_;
  std::size_t next_ = 0;
  std::map<std::uint32_t, gift*> offered_;
  std::deque<std::string> wire_;
  std::deque<entry> arrived_;
};

channel_hello random_hello(std::mt19937& random) {
  const auto eager_limit = std::array<std::uint32_t, 4>{0, 100, 256, 2000}.at(random() % 4);
  return {.frames = static_cast<std::uint8_t>(3 + (random() % 3 == 0 ? random() % 20 : 0)),
          .max_message_size = 6000,
          .eager_limit = eager_limit,
          .budget = std::bit_ceil(2 * (eager_limit + message_overhead)) << (random() % 3)};
}

/// Takes steps, some far more often than others, until none can be taken.
void run_to_rest(model_end& one, model_end& other, std::mt19937& random) {
  std::vector<std::function<bool()>> steps;
  for (const auto& ends : {std::pair(&one, &other), std::pair(&other, &one)}) {
    steps.insert(steps.end(),
                 {[ends] { return ends.first->take_frame(*ends.second); },
                  [ends] { return ends.first->receive(*ends.second); },
                  [ends] { return ends.first->send(); }, [ends] { return ends.first->give_up(); },
                  [ends] { return ends.first->resize(); }, [ends] { return ends.first->request(); },
                  [ends] { return ends.first->keep_up(); }});
  }
  std::vector<double> weights(steps.size());
  std::ranges::generate(weights, [&] { return 1U << (random() % 5); });
  std::discrete_distribution<std::size_t> choose(weights.begin(), weights.end());
  for (unsigned taken = 0; steps[choose(random)]() || random() % 8 != 0 ||
                           std::ranges::any_of(steps, [](const auto& step) { return step(); });
       ++taken) {
    BOOST_REQUIRE_MESSAGE(taken < 1'000'000, "it never comes to rest");
    if (random() % 200 == 0) {
      (random() % 2 == 0 ? one : other).protocol.control().request_ping();
    }
  }
}

BOOST_AUTO_TEST_CASE(under_any_schedule_every_message_arrives_and_both_ends_close) {
  tally seen;
  for (unsigned seed = 0; seed < 400; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      std::mt19937 random(seed);
      const channel_hello first = random_hello(random);
      const channel_hello second = random_hello(random);
      model_end one(first, second, random, seen);
      model_end other(second, first, random, seen);
      run_to_rest(one, other, random);
      BOOST_REQUIRE((one.has_sent_all() && other.has_sent_all()));
      BOOST_REQUIRE((one.sent() == other.received && other.sent() == one.received));
      BOOST_REQUIRE((one.is_settled() && other.is_settled()));

      one.protocol.control().begin_close();
      if (seed % 2 == 0) {
        other.protocol.control().begin_close();
      }
      run_to_rest(one, other, random);
      for (model_end* const each : {&one, &other}) {
        BOOST_REQUIRE(each->protocol.control().is_over());
        BOOST_REQUIRE(each->protocol.control().peer_has_all());
      }
    }
  }
  for (unsigned kind = 0; kind <= static_cast<unsigned>(frame_kind::close); ++kind) {
    BOOST_TEST(seen[static_cast<frame_kind>(kind)] > 50U, "frames of kind " << kind);
  }
}

}  // namespace
}  // namespace rdmasio::test
