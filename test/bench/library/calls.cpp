// The library's calls as a contestant, with default options but for the waiting.
//
//   bench_calls own|shared server|client ADDRESS PORT WORKLOAD
//
// The server has a thread of its `own`, or runs on a `shared` context, where each call gets a
// strand. Small requests come back as a `message`. In a flow, each call has a small request, and a
// reply from one registered slice into another.
#include <boost/asio/detached.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <optional>
#include <rdmasio/rdmasio.hpp>

#include "harness/allocations.hpp"
#include "harness/harness.hpp"
#include "library/running.hpp"

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;
using task = asio::awaitable<void>;

std::span<const std::byte> bytes_of(asio::const_buffer bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

std::size_t warm_up_of(const workload& work) { return work.warm_up.count + work.growth; }

/// How many calls the warm-up has in progress at once, at both ends. A call can complete on its
/// large reply before the server frees its slot, so even one caller uses several.
std::size_t most_at_once(const workload& work) {
  return work.kind == exchange::calls ? send_depth : 4;
}

class responder {
 public:
  explicit responder(const workload& work) : work_(work) {}

  task operator()(rpc::call& call) {
    if (taken_ == warm_up_of(work_)) {
      running_.emplace();
      frames_ = 0;
    }
    const std::uint64_t before = allocation_count();
    task answering = work_.kind == exchange::flow ? send_block(call) : echo(call);
    frames_ += allocation_count() - before;
    ++taken_;
    return answering;
  }

  /// Without the allocations of the handlers' own coroutine frames.
  [[nodiscard]] measurement stop() const {
    if (!running_) {
      throw std::runtime_error("the client ended before the measured phase");
    }
    measurement result = running_->stop();
    result.allocations -= frames_;
    return result;
  }

 private:
  static task echo(rpc::call& call) { co_await call.async_reply(call.request()); }

  task send_block(rpc::call& call) {
    if (block_.size() == 0) {
      block_ = call.domain().allocate(work_.size);
    }
    std::uint64_t number = 0;
    asio::buffer_copy(asio::buffer(&number, sizeof number), call.request());
    stamp_message({block_.data(), block_.size()}, number);
    co_await call.async_reply(block_);
  }

  const workload& work_;
  memory_region block_;
  std::size_t taken_ = 0;
  std::uint64_t frames_ = 0;
  std::optional<meter> running_;
};

void serve(asio::io_context& io, const command_line& command, bool has_own_thread) {
  responder answers(command.work);
  measurement result;
  std::optional<rpc::server> host;
  rpc::service methods;
  methods.on("work", std::ref(answers)).on("end", [&](rpc::call& /*call*/) -> task {
    result = answers.stop();
    host->stop(std::chrono::seconds(10));
    co_return;
  });
  std::size_t gathered = 0;
  methods.on("gather", [&](rpc::call& call) -> task {
    for (++gathered; gathered != most_at_once(command.work);) {
      co_await asio::post(call.get_executor(), asio::use_awaitable);
    }
    co_await call.async_reply(call.request());
  });
  const endpoint where(asio::ip::make_address(command.address), command.port);
  if (has_own_thread) {
    const server_threads one{.count = 1,
                             .context = {.waiting = static_cast<wait_mode>(command.mode)}};
    host.emplace(one, where, methods);
  } else {
    host.emplace(io, where, methods);
  }
  announce_listening();
  io.run();
  host->wait();
  report(command, result);
}

/// Makes one call after another, and is one of as many as are to be in flight. All of them go on
/// from the warm-up into the measured phase, so that the clock sees none start.
class caller {
 public:
  caller(rpc::client& client, const workload& work) : client_(client), work_(work) {}

  task make_calls() {
    const std::size_t first_measured = warm_up_of(work_);
    const std::size_t end = first_measured + work_.measured.count;
    std::array<std::byte, message_size> request{};
    memory_region block;
    if (work_.kind == exchange::flow) {
      block = client_.domain().allocate(work_.size);
    }
    while (started_ != end) {
      const std::size_t number = started_++;
      if (number == first_measured) {
        running_.emplace();
      }
      stamp_message(request, number);
      if (work_.kind == exchange::flow) {
        const std::size_t size =
            co_await client_.async_call("work", asio::buffer(request), rpc::into(block));
        check_message({block.data(), size}, number, work_.size);
      } else {
        const message reply = co_await client_.async_call("work", asio::buffer(request));
        check_message(bytes_of(reply.data()), number);
      }
      if (++answered_ == end && running_) {
        result.elapsed = running_->stop().elapsed;
      }
    }
    // Asio allocates as a coroutine ends, so the count stops with the first that does.
    if (running_ && !std::exchange(has_counted_, true)) {
      result.allocations = running_->stop().allocations;
    }
  }

  measurement result;

 private:
  rpc::client& client_;
  const workload& work_;
  std::size_t started_ = 0;
  std::size_t answered_ = 0;
  bool has_counted_ = false;
  std::optional<meter> running_;
};

/// Outwaits the timers of the connect. Then both ends hold as many calls and replies as they ever
/// will, which a run of calls does only by chance.
void prepare(asio::io_context& io, rpc::client& client, const workload& work) {
  asio::steady_timer pause(io, std::chrono::seconds(1));
  pause.async_wait(asio::detached);
  io.restart();
  io.run();
  const std::array<std::byte, message_size> request{};
  std::vector<std::future<message>> replies(most_at_once(work));
  for (std::future<message>& each : replies) {
    each = client.async_call("gather", asio::buffer(request), asio::use_future);
  }
  io.restart();
  io.run();
  for (std::future<message>& each : replies) {
    each.get();
  }
}

void call(asio::io_context& io, const command_line& command) {
  rpc::client client(io, endpoint(asio::ip::make_address(command.address), command.port));
  run_to_end(io, client.async_connect(asio::use_awaitable));
  prepare(io, client, command.work);
  caller calls(client, command.work);
  for (std::size_t left = command.work.kind == exchange::calls ? send_depth : 1; left != 0;
       --left) {
    asio::co_spawn(io, calls.make_calls(), rethrow);
  }
  io.restart();
  io.run();
  io.restart();
  run_to_end(io, [](rpc::client& to) -> task {
    co_await to.async_call("end", asio::const_buffer());
  }(client));
  report(command, calls.result);
}

void run(std::span<char* const> arguments) {
  const std::string place = arguments.empty() ? "" : arguments[0];
  if (place != "own" && place != "shared") {
    throw std::invalid_argument("the first argument is own or shared");
  }
  const command_line command = parse_command_line(arguments.subspan(1));
  require_call_workload(command.work);
  asio::io_context io(1);
  configure(io.get_executor(), {.waiting = static_cast<wait_mode>(command.mode)});
  command.side == role::server ? serve(io, command, place == "own") : call(io, command);
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::run);
}
