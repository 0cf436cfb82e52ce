// The two ways of waiting. Each runs the warm-up, then measures the other phase.
#pragma once

#include "harness/meter.hpp"
#include "raw/completions.hpp"
#include "raw/phase_run.hpp"

namespace rdmasio::bench::raw {

// Sleeps in ibv_get_cq_event.
measurement run_blocking(const completion_channel& channel, phase_run warm_up, phase_run measured);

// Sleeps in async_wait, from one coroutine: the plainest way to put verbs on an io_context.
measurement run_in_asio(const completion_channel& channel, phase_run warm_up, phase_run measured);

}  // namespace rdmasio::bench::raw
