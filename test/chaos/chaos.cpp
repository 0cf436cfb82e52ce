// Random operations, cancellations, endings, event orders and failures on the simulated fabric.
#include <iostream>
#include <set>

#include "chaos/actor.hpp"
#include "chaos/runs.hpp"
#include "verbs/growth_budget.hpp"

namespace rdmasio::test {
namespace {

constexpr std::array holdable{RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_DISCONNECTED,
                              RDMA_CM_EVENT_CONNECT_RESPONSE, RDMA_CM_EVENT_REJECTED};
constexpr std::array injectable{RDMA_CM_EVENT_UNREACHABLE,   RDMA_CM_EVENT_REJECTED,
                                RDMA_CM_EVENT_TIMEWAIT_EXIT, RDMA_CM_EVENT_ADDR_CHANGE,
                                RDMA_CM_EVENT_CONNECT_ERROR, RDMA_CM_EVENT_DISCONNECTED};

constexpr std::array side_names{"client", "server"};

std::string told(const std::optional<error_code>& outcome) {
  return outcome ? outcome->message() : "not ended";
}

/// Two ends, and the listener through which they meet.
struct couple {
  couple(stage& on, link_type of)
      : type(of),
        books{ledger(of != link_type::stream), ledger(of != link_type::stream)},
        ends{actor::make(of, on, books[0], books[1]), actor::make(of, on, books[1], books[0])},
        listener(on.io) {}

  link_type type;
  std::array<ledger, 2> books;
  std::array<std::unique_ptr<actor>, 2> ends;
  acceptor listener;
  bool was_disturbed = false;  ///< If not, it must deliver everything and close in order.
};

/// Counts of runs.
struct coverage {
  unsigned without_traffic = 0;
  unsigned grown = 0;
  unsigned shrunk = 0;
  unsigned revoked = 0;  ///< With a batch that ended for it.
};

constexpr std::size_t large_window = std::size_t{256} * 1024;

class run {
 public:
  run(unsigned seed, bool is_told) : stage_(seed), is_told_(is_told), temper_(seed % 3) {}

  void play() {
    const auto work = asio::make_work_guard(stage_.io);
    configure(stage_.io.get_executor(),
              {.waiting = wait_mode::event, .background_progress = false});
    add_couple();
    for (std::size_t left = 30 + stage_.roll(200); left != 0; --left) {
      step();
      run_handlers(stage_.roll(3) == 0 ? stage_.roll(12) : 0);
    }
    finish();
  }

  void check() const {
    BOOST_REQUIRE_MESSAGE(std::ranges::count(stage_.calls, 1) == std::ssize(stage_.calls),
                          "a handler did not run exactly once");
    BOOST_REQUIRE_MESSAGE(
        std::ranges::all_of(stage_.returned_buffers, [](auto& is) { return is(); }),
        "a buffer changed after its handler had run");
    for (std::size_t number = 0; number != couples_.size(); ++number) {
      for (const std::size_t side : {0U, 1U}) {
        BOOST_TEST_CONTEXT("couple " << number << ", sent by the " << side_names.at(side)) {
          check_direction(couples_[number], side);
        }
      }
    }
  }

  void count_in(coverage& seen) const {
    const bool had_traffic = std::ranges::any_of(couples_, [](const couple& each) {
      return each.books[0].pieces_taken() + each.books[1].pieces_taken() != 0;
    });
    seen.without_traffic += had_traffic ? 0U : 1U;
    seen.grown += has_grown_ ? 1U : 0U;
    seen.shrunk += has_shrunk_ ? 1U : 0U;
    seen.revoked += stage_.refused_batches != 0 ? 1U : 0U;
  }

 private:
  struct move {
    std::string_view name;
    unsigned weight;
    unsigned temper;  ///< 0 loses nothing, 1 may end its connection, 2 may end any.
    std::function<void(actor&)> make;
  };

  std::vector<move> moves() {
    const auto any = [this](const auto& choices) {
      return choices.at(stage_.roll(choices.size()));
    };
    const auto inject = [any](actor& self) {
      if (rdma_cm_id* const id = self.native_handle(); id != nullptr && self.handshake) {
        fabric::inject_cm_event(id, any(injectable));
      }
    };
    using enum asio::cancellation_type;
    return {
        {"send", 120, 0, [](actor& self) { self.send(0); }},
        {"flood", 3, 0, [this](actor& self) { self.flood(peer_of(self)); }},
        {"recall growth", 3, 0, [](actor&) { detail::note_refused_lock(SIZE_MAX); }},
        {"grant", 10, 0, [this](actor& self) { self.grant(peer_of(self)); }},
        {"revoke", 14, 0, &actor::revoke},
        {"receive", 90, 0, &actor::receive},
        {"wait for the end", 4, 0, &actor::wait_disconnect},
        {"cancel gently", 20, 0, [](actor& self) { self.cancel_one(total); }},
        {"connect another", 6, 0, [this](actor&) { add_couple(); }},
        {"drive in the background", 40, 0, [this](actor&) { drive_in_background(); }},
        {"hold the data path", 6, 0, [](actor&) { fabric::hold_data_path(); }},
        {"release the data path", 16, 0, [](actor&) { fabric::release_data_path(); }},
        {"hold events", 2, 0, [any](actor&) { fabric::hold_cm_events(any(holdable)); }},
        {"release events", 8, 0, [](actor&) { release_events(); }},
        {"cancel", 4, 1, [](actor& self) { self.cancel_one(terminal); }},
        {"cancel all", 1, 1, &actor::cancel_all},
        {"close", 3, 1, &actor::close_in_order},
        {"abort", 1, 1, &actor::abort},
        {"destroy", 2, 1, &actor::destroy},
        {"destroy in a handler", 2, 1,
         [](actor& self) { self.in_next_handler = [&self] { self.destroy(); }; }},
        {"inject an event", 1, 1, inject},
        {"fail a call", 4, 2, [this](actor&) { fabric::fail_nth_call(1 + stage_.roll(30)); }},
        {"limit memory", 1, 2,
         [this](actor&) { fabric::limit_locked_memory(stage_.roll(1 << 22)); }},
        {"remove the device", 1, 2, [this](actor&) { remove_device(); }},
    };
  }

  void step() {
    const move* chosen = nullptr;
    while (chosen == nullptr || chosen->temper > temper_ || stage_.roll(120) >= chosen->weight) {
      chosen = &moves_.at(stage_.roll(moves_.size()));
    }
    const std::size_t number = stage_.roll(couples_.size());
    const std::size_t side = stage_.roll(2);
    if (is_told_) {
      std::cout << "couple " << number << ", " << side_names.at(side) << ": " << chosen->name
                << std::endl;  // NOLINT(performance-avoid-endl): the step may crash
    }
    couples_[number].was_disturbed |= chosen->temper > 0;
    all_were_disturbed_ |= chosen->temper > 1;
    chosen->make(*couples_[number].ends.at(side));
  }

  actor& peer_of(const actor& self) {
    couple& found = *std::ranges::find_if(couples_, [&self](const couple& each) {
      return each.ends[0].get() == &self || each.ends[1].get() == &self;
    });
    return *found.ends.at(found.ends[0].get() == &self ? 1 : 0);
  }

  void add_couple() {
    couple& added = couples_.emplace_back(stage_, static_cast<link_type>(stage_.roll(4)));
    if (is_told_) {
      std::cout << "a couple of type " << static_cast<int>(added.type) << " on " << device_.name
                << '\n';
    }
    if (failure_of([&] { added.listener.listen(at(device_.address)); }).code) {
      return;
    }
    added.listener.async_next_request([&added](error_code code, connection_request request) {
      if (!code) {
        added.ends[1]->accept(std::move(request));
      }
    });
    added.ends[0]->connect(added.listener.local_endpoint());
    run_handlers(stage_.roll(3) == 0 ? stage_.roll(8) : SIZE_MAX);
  }

  void remove_device() {
    if (!std::exchange(is_removed_, true)) {
      fabric::remove_device(device_.name);
    }
  }

  static void release_events() { std::ranges::for_each(holdable, fabric::release_cm_events); }

  void drive_in_background() {
    const std::vector<int> calls_before(stage_.calls.begin(), stage_.calls.end());
    step_in_background(stage_.io);
    BOOST_REQUIRE_MESSAGE(std::ranges::equal(stage_.calls, calls_before),
                          "a handler ran in the background");
  }

  void run_handlers(std::size_t most) {
    for (; most != 0; --most) {
      wait_for_helpers();
      const std::size_t grown = detail::grown_bytes();
      has_shrunk_ |= grown == 0 && grown_ >= large_window && !is_finishing_;
      grown_ = grown == 0 ? 0 : std::max(grown, grown_);
      has_grown_ |= grown >= large_window;
      if (stage_.io.poll_one() == 0) {
        return;
      }
    }
  }

  void for_each_end(const std::function<void(actor&)>& act) {
    for (couple& each : couples_) {
      act(*each.ends[0]);
      act(*each.ends[1]);
    }
    run_handlers(SIZE_MAX);
  }

  /// All that are left read to the end, and close. That has to finish with no help from a deadline.
  void finish() {
    is_finishing_ = true;
    fabric::release_data_path();
    release_events();
    run_handlers(SIZE_MAX);
    for_each_end(&actor::drain);
    for (couple& each : couples_) {
      each.listener.close();
      each.ends.at(stage_.roll(2))->close_in_order();
    }
    run_handlers(SIZE_MAX);
    for (const couple& each : couples_) {
      const bool is_stuck = each.ends[0]->pending_sends + each.ends[1]->pending_sends != 0;
      BOOST_REQUIRE_MESSAGE(!is_stuck || is_disturbed(each), "a send never completed");
    }
    for (couple& each : couples_) {
      read_to_the_end_.insert(each.ends[0]->has_stopped_reading ? nullptr : each.ends[0].get());
      read_to_the_end_.insert(each.ends[1]->has_stopped_reading ? nullptr : each.ends[1].get());
    }
    for_each_end(&actor::close_in_order);
    for_each_end(&actor::abort);
  }

  [[nodiscard]] bool is_iwarp() const {
    return fabric::profile_of(device_.name).kind == fabric::transport::iwarp;
  }

  [[nodiscard]] bool is_disturbed(const couple& each) const {
    return each.was_disturbed || all_were_disturbed_;
  }

  void check_direction(const couple& each, std::size_t side) const {
    const actor& from = *each.ends.at(side);
    const actor& to = *each.ends.at(1 - side);
    BOOST_TEST_INFO_SCOPE("its close: " << told(from.closing)
                                        << "; its peer's input: " << told(to.input_ending));
    const bool claims_all = from.closing == error_code() || (each.type != link_type::connection &&
                                                             to.input_ending == asio::error::eof);
    // A plain connection's sender learns only that the peer's device has it. The peer can still
    // lose it, and knows: by cancelling its accept, or when its device fails.
    const bool knows_of_loss = to.handshake == asio::error::operation_aborted ||
                               to.handshake == error::device_failure ||
                               to.input_ending == error::device_failure;
    const bool took_all =
        read_to_the_end_.contains(&to) && (each.type != link_type::connection || !knows_of_loss);
    each.books.at(side).check(!is_disturbed(each) || (claims_all && took_all));
    if (!is_disturbed(each)) {
      BOOST_REQUIRE(is(from.handshake.value_or(asio::error::in_progress), {}));
      // On iWARP, only the plain connection that disconnects first can prove delivery.
      const bool may_lack_proof = each.type == link_type::connection && is_iwarp() &&
                                  from.closing == error::undelivered && to.closing == error_code();
      BOOST_REQUIRE(may_lack_proof || is(from.closing.value_or(asio::error::in_progress), {}));
    }
  }

  stage stage_;
  bool is_told_;
  unsigned temper_;
  simulated_device device_ = all_devices.at(stage_.roll(all_devices.size()));
  std::vector<move> moves_ = moves();
  std::deque<couple> couples_;
  std::set<const actor*> read_to_the_end_;
  bool all_were_disturbed_ = false;
  bool is_removed_ = false;
  bool is_finishing_ = false;
  std::size_t grown_ = 0;
  bool has_grown_ = false;
  bool has_shrunk_ = false;
};

BOOST_AUTO_TEST_CASE(the_promises_hold_in_chaos) {
  coverage seen;
  const unsigned runs = for_each_seed("0-299", [&seen](unsigned seed, bool is_told) {
    run chaos(seed, is_told);
    chaos.play();
    chaos.check();
    chaos.count_in(seen);
  });
  // Runs in which everything fails early would keep every promise, and show nothing.
  BOOST_TEST(seen.without_traffic <= 1 + ((runs - 1) / 4));
  BOOST_TEST(std::min({seen.grown, seen.shrunk, seen.revoked}) >= (runs - 1) / 100,
             seen.grown << " grew, " << seen.shrunk << " shrank, " << seen.revoked << " revoked");
}

}  // namespace
}  // namespace rdmasio::test
