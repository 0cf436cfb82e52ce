#include "rpc/storm.hpp"

#include <cstring>
#include <random>

namespace rdmasio::test {
namespace {

constexpr std::size_t largest = std::size_t{400} * 1024;
constexpr std::size_t offsets = 4096;
constexpr char spoiled = '\x5a';
constexpr std::int32_t refusal = 42;

enum class conduct : std::uint8_t { reply, reply_from_slice, dawdle, fail, throws, hang };

/// The start of each request.
struct order {
  std::uint32_t id;
  std::uint32_t reply_size;
  conduct what;
};

/// The bytes of requests and replies come from here, each call's from its own offset.
std::string_view bytes_for(std::size_t id, std::size_t size) {
  static const std::string all = [] {
    std::string made(largest + offsets, '\0');
    // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): it must repeat.
    std::minstd_rand dice(1);
    std::ranges::generate(made, [&dice] { return static_cast<char>(dice() >> 8U); });
    return made;
  }();
  return std::string_view(all).substr(id % offsets, size);
}

std::string_view view_of(asio::const_buffer bytes) {
  return {static_cast<const char*>(bytes.data()), bytes.size()};
}

task obey(rpc::call& call, asio::const_buffer request, run_counts runs, bool has_timers) {
  order given{};
  asio::buffer_copy(asio::buffer(&given, sizeof given), request);
  const std::string_view rest = view_of(request + sizeof given);
  const bool is_whole = given.id < runs.size() && rest == bytes_for(given.id, rest.size());
  runs[given.id % runs.size()] += is_whole ? 1 : torn_request;
  const std::string_view reply = bytes_for(given.id + 1, given.reply_size);
  if (given.what == conduct::fail) {
    co_return call.fail(refusal, std::to_string(given.id));
  }
  if (given.what == conduct::throws) {
    throw std::runtime_error("as ordered");
  }
  if (has_timers && (given.what == conduct::hang || given.what == conduct::dawdle)) {
    asio::steady_timer pause(call.get_executor(),
                             given.what == conduct::hang ? 1h : given.id % 2000 * 1us);
    co_await pause.async_wait(asio::deferred);
  }
  if (given.what == conduct::reply_from_slice && call.domain()) {
    const memory_region memory = call.domain().allocate(reply.size());
    co_await call.async_reply(put(memory, reply), checked);
    std::memset(memory.data(), spoiled, memory.size());
  } else {
    co_await call.async_reply(asio::buffer(reply));
  }
}

task fetch_and_obey(rpc::call& call, run_counts runs, bool has_timers) {
  std::string plain(call.request_size(), '\0');
  rpc::into room(asio::buffer(plain));
  if (call.domain() && plain.size() > largest / 2) {
    room = rpc::into(call.domain().allocate(plain.size()));
  }
  co_await call.async_receive(room);
  co_await obey(call, room.bytes, runs, has_timers);
}

}  // namespace

rpc::service storm_service(run_counts runs, bool has_timers) {
  rpc::service methods;
  methods.on("obey", [=](rpc::call& call) { return obey(call, call.request(), runs, has_timers); });
  methods.on(
      "fetch", [=](rpc::call& call) { return fetch_and_obey(call, runs, has_timers); },
      rpc::fetch::on_demand);
  return methods;
}

/// Makes one call after another, and spoils the memory of each as soon as it has completed.
class storm::lane {
 public:
  lane(storm& owner, unsigned number)
      : owner_(owner),
        dice_((owner.options_.seed * 1000) + number + 1),
        strand_(asio::make_strand(owner.client_.get_executor())),
        timer_(strand_) {
    if (owner.options_.domain && number % 3 == 0) {
      request_ = rpc::into(owner.options_.domain.allocate(largest));
      reply_ = rpc::into(owner.options_.domain.allocate(largest));
    } else {
      plain_.resize(2 * largest);
      request_ = rpc::into(asio::buffer(plain_, largest));
      reply_ = rpc::into(asio::buffer(plain_) + largest);
    }
    asio::post(strand_, [this] { call_next(); });
  }

  void cancel(asio::cancellation_type type) {
    if (current_ != nullptr && current_->completions == 0) {
      current_->was_cancelled = true;
      signal_.emit(type);
    }
  }

  void check_last_destination() const {
    if (current_ != nullptr) {
      static const std::string untouched(largest, spoiled);
      current_->was_left_alone =
          std::memcmp(reply_.bytes.data(), untouched.data(), order_.reply_size) == 0;
    }
  }

 private:
  std::size_t roll(std::size_t sides) { return dice_() % sides; }

  std::size_t roll_size() {
    const std::size_t percent = roll(100);
    if (percent < owner_.options_.large_percent) {
      return largest - roll(largest / 2);
    }
    return roll(percent < 92 ? 600 : 80 * 1024);
  }

  void call_next() {
    check_last_destination();
    const std::size_t id = owner_.is_winding_down_ ? SIZE_MAX : owner_.next_++;
    if (id >= owner_.records_.size()) {
      --owner_.busy_lanes_;
      return;
    }
    const bool has_timers = owner_.options_.has_timers;
    const bool cancels = has_timers && roll(8) == 0;
    current_ = &owner_.records_[id];
    current_->was_made = true;
    current_->has_deadline = has_timers && roll(8) == 0;
    order_ = {static_cast<std::uint32_t>(id), static_cast<std::uint32_t>(roll_size()),
              roll(4) == 0 ? static_cast<conduct>(2 + roll(4)) : conduct::reply};
    if (order_.reply_size >= largest / 2 && roll(4) != 0) {
      order_.what = conduct::reply_from_slice;
    } else if (order_.what == conduct::hang && !cancels && !current_->has_deadline) {
      order_.what = conduct::reply;
    }
    current_->should_fail = order_.what == conduct::fail;
    current_->should_throw = order_.what == conduct::throws;
    request_size_ = std::max(roll_size(), sizeof order_);
    asio::buffer_copy(
        request_.bytes,
        std::array{asio::const_buffer(&order_, sizeof order_),
                   asio::const_buffer(asio::buffer(bytes_for(id, request_size_ - sizeof order_)))});
    if (request_.slice.size() != 0) {
      launch(request_.slice.slice(0, request_size_));
    } else {
      launch(asio::buffer(request_.bytes, request_size_));
    }
    if (cancels) {
      timer_.expires_after(roll_time());
      timer_.async_wait([this, call = current_](error_code outcome) {
        if (!outcome && call == current_) {
          cancel(asio::cancellation_type::terminal);
        }
      });
    }
  }

  /// From a microsecond to a quarter of a second, so that machines of any speed hit every stage.
  std::chrono::microseconds roll_time() { return std::chrono::microseconds(1U << roll(19)); }

  template <class Request>
  void launch(const Request& request) {
    const char* const method = roll(2) == 0 ? "obey" : "fetch";
    const auto token = [this](auto handler) {
      return timeout(current_->has_deadline ? roll_time() : std::chrono::microseconds(1h),
                     asio::bind_executor(strand_, asio::bind_cancellation_slot(
                                                      signal_.slot(), std::move(handler))));
    };
    if (roll(3) == 0) {
      owner_.client_.async_call(method, request,
                                token([this, call = current_](error_code outcome, message reply) {
                                  on_end(*call, outcome, reply.data());
                                }));
    } else {
      owner_.client_.async_call(
          method, request, reply_,
          token([this, call = current_](error_code outcome, std::size_t size) {
            on_end(*call, outcome, asio::buffer(reply_.bytes, size));
          }));
    }
  }

  void on_end(record& call, const error_code& outcome, asio::const_buffer reply) {
    ++call.completions;
    call.outcome = outcome;
    call.has_right_reply = outcome ? view_of(reply) == std::to_string(order_.id)
                                   : view_of(reply) == bytes_for(order_.id + 1, order_.reply_size);
    std::memset(request_.bytes.data(), spoiled, request_size_);
    std::memset(reply_.bytes.data(), spoiled, order_.reply_size);
    timer_.cancel();
    ++owner_.completed_;
    asio::post(strand_, [this] { call_next(); });
  }

  storm& owner_;
  std::minstd_rand dice_;
  asio::strand<asio::any_io_executor> strand_;
  asio::steady_timer timer_;
  asio::cancellation_signal signal_;
  std::string plain_;
  rpc::into request_{asio::mutable_buffer()};
  rpc::into reply_{asio::mutable_buffer()};
  std::size_t request_size_ = 0;
  order order_{};
  record* current_ = nullptr;
};

storm::storm(rpc::client& client, run_counts runs, const storm_options& options)
    : client_(client),
      runs_(runs),
      options_(options),
      records_(runs.size()),
      busy_lanes_(options.lanes) {
  for (unsigned number = 0; number < options.lanes; ++number) {
    lanes_.push_back(std::make_unique<lane>(*this, number));
  }
}

storm::~storm() = default;

void storm::cancel(std::size_t number, asio::cancellation_type type) {
  lanes_.at(number)->cancel(type);
}

std::size_t storm::count(const error_code& outcome) const {
  return static_cast<std::size_t>(std::ranges::count_if(
      records_, [&](const record& each) { return each.was_made && each.outcome == outcome; }));
}

bool storm::is_honest(const record& call, unsigned runs, bool was_disturbed) {
  const error_code& outcome = call.outcome;
  if (!outcome || outcome == rpc::application_error(refusal)) {
    return runs == 1 && call.has_right_reply && call.should_fail == outcome.failed() &&
           !call.should_throw;
  }
  if (outcome == rpc::error::handler_failed) {
    return was_disturbed || (runs == 1 && call.should_throw);  // Registering memory may fail.
  }
  if (outcome == rpc::error::not_sent) {
    return runs == 0 && (call.has_deadline || was_disturbed);
  }
  return (outcome == asio::error::timed_out && call.has_deadline) ||
         (outcome == asio::error::operation_aborted && call.was_cancelled) ||
         (outcome == rpc::error::outcome_unknown && was_disturbed);
}

void storm::check(bool was_disturbed) const {
  for (const auto& each : lanes_) {
    each->check_last_destination();
  }
  for (std::size_t id = 0; id < records_.size(); ++id) {
    const record& call = records_[id];
    const unsigned runs = runs_[id];
    if (call.was_made && (call.completions != 1 || runs > 1 || !call.was_left_alone ||
                          !is_honest(call, runs, was_disturbed))) {
      BOOST_FAIL("call " << id << " completed " << call.completions << " times with '"
                         << call.outcome.message() << "', ran " << runs << " times; right reply: "
                         << call.has_right_reply << "; left alone: " << call.was_left_alone);
    }
  }
  BOOST_TEST(is_over());
}

}  // namespace rdmasio::test
