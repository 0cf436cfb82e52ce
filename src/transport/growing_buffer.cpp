#include "transport/growing_buffer.hpp"

#include <algorithm>
#include <utility>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {

growing_buffer::growing_buffer(io_engine& engine, std::shared_ptr<domain_state> domain,
                               deferred_task& owner, const std::uint64_t& total, const plan& sizes)
    : engine_(engine),
      domain_(std::move(domain)),
      owner_(owner),
      total_(total),
      plan_(sizes),
      tuner_(sizes.starting_window, sizes.most) {
  engine.service<growth_holders>().push_back(*this);
}

void growing_buffer::consider_growth() noexcept {
  const std::size_t wanted = tuner_.judge(total_, window_tuner::clock::now());
  if (wanted > tuner_.size() && !was_refused_ && !registering_.is_running()) {
    was_refused_ = attempt([&] { grow(wanted); }).code.failed() || !registering_.is_running();
  }
}

void growing_buffer::grow(std::size_t wanted) {
  if (!tick_.is_set()) {
    watch();
  }
  const std::size_t least = std::max(plan_.least_region, tuner_.size() + 1);
  const auto share =
      std::make_shared<growth_share>(least, std::min(std::max(wanted, least), plan_.most));
  if (share->size() == 0) {
    return;
  }
  // Registering takes about a millisecond for each 4 MiB, and on hardware waits for the firmware.
  const auto made = std::make_shared<memory_region>();
  registering_.start(
      engine_, "grow a window",
      [made, share, domain = domain_, options = plan_.options] {
        *made = allocate_connection_region(domain, share->size(), options, share);
      },
      [this, made](const diagnostics& outcome) {
        was_refused_ = outcome.code.failed();
        if (!was_refused_) {
          use(std::move(*made));
        }
        attempt([this] { watch(); });
      });
}

void growing_buffer::watch() {
  total_at_tick_ = total_;
  tick_.set(engine_, growth_idle_limit, [this] { on_tick(); });
}

void growing_buffer::on_tick() noexcept {
  was_refused_ = false;
  const bool is_used = region_.size() != 0 && total_ - total_at_tick_ >= region_.size();
  if (!is_used || attempt([this] { watch(); }).code) {
    use({});
  }
}

void growing_buffer::limit(std::size_t most) noexcept {
  registering_.abandon();
  use({});
  plan_.most = most;
  tuner_ = window_tuner(plan_.starting_window, most);
}

void growing_buffer::recall() noexcept {
  registering_.abandon();
  use({});
  was_refused_ = tick_.is_set();
}

void growing_buffer::use(memory_region region) noexcept {
  if (region.size() != 0 || region_.size() != 0) {
    region_ = std::move(region);
    tuner_.resize(region_.size());
    attempt([this] { engine_.defer(owner_); });
  }
}

}  // namespace rdmasio::detail
