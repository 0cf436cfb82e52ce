#include "raw/waiting.hpp"

// Asio 1.81 uses std::exchange without including it.
#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_future.hpp>

#include <unistd.h>

namespace rdmasio::bench::raw {
namespace {

namespace asio = boost::asio;

asio::awaitable<measurement> await_phases(const completion_channel* channel, phase_run warm_up,
                                          phase_run measured) {
  // A duplicate, because Asio closes the descriptor that it is given.
  asio::posix::stream_descriptor descriptor(co_await asio::this_coro::executor,
                                            dup(channel->get()->fd));
  descriptor.non_blocking(true);
  meter clock;
  for (phase_run* const run : {&warm_up, &measured}) {
    clock = meter();
    while (run->advance()) {
      co_await descriptor.async_wait(asio::posix::descriptor_base::wait_read, asio::deferred);
      channel->take_event();
    }
  }
  co_return clock.stop();
}

}  // namespace

measurement run_blocking(const completion_channel& channel, phase_run warm_up, phase_run measured) {
  meter clock;
  for (phase_run* const run : {&warm_up, &measured}) {
    clock = meter();
    while (run->advance()) {
      channel.take_event();
    }
  }
  return clock.stop();
}

measurement run_in_asio(const completion_channel& channel, phase_run warm_up, phase_run measured) {
  asio::io_context context(1);
  auto result =
      asio::co_spawn(context, await_phases(&channel, warm_up, measured), asio::use_future);
  context.run();
  return result.get();
}

}  // namespace rdmasio::bench::raw
