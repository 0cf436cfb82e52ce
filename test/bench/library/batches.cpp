// A channel's batches as a contestant, with default options but for the waiting.
//
//   bench_batches server|client ADDRESS PORT WORKLOAD
#include <array>
#include <chrono>
#include <rdmasio/rdmasio.hpp>
#include <vector>

#include "harness/harness.hpp"
#include "library/running.hpp"
#include "library/standing_load.hpp"

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;
using task = asio::awaitable<void>;

void check(const message& arrived, std::uint64_t number) {
  check_message({static_cast<const std::byte*>(arrived.data().data()), arrived.size()}, number);
}

class batch_contestant {
 public:
  batch_contestant(channel& link, const command_line& command)
      : link_(link), command_(command), work_(command.work), load_(link) {}

  task compete() {
    if (!work_.is_paged()) {
      throw std::invalid_argument("this contestant plays only the workloads with pages");
    }
    const bool is_server = command_.side == role::server;
    if (is_server) {
      co_await accept();
    } else {
      co_await connect();
    }
    if (!is_server && work_.kind == exchange::beside) {
      co_await start_load();
    }
    co_await run_phase(work_.warm_up);
    task measured = run_phase(work_.measured);
    off_the_clock_ = {};
    const meter running;
    co_await std::move(measured);
    measurement result = running.stop();
    result.elapsed -= off_the_clock_;

    if (is_server) {
      co_await link_.async_wait_disconnect();
    } else {
      load_.stop();
      co_await link_.async_close();
    }
    if (!is_source()) {
      check_bulk({memory_.data(), memory_.size()});
    }
    report(command_, result);
  }

 private:
  [[nodiscard]] bool is_source() const {
    return work_.is_read() == (command_.side == role::server);
  }

  [[nodiscard]] endpoint server() const {
    return {asio::ip::make_address(command_.address), command_.port};
  }

  void prepare_memory() {
    memory_ = link_.domain().allocate(work_.memory_size());
    if (is_source()) {
      fill_bulk({memory_.data(), memory_.size()});
    }
  }

  task accept() {
    channel::acceptor listener(link_.get_executor(), server());
    announce_listening();
    co_await listener.async_accept(link_);
    prepare_memory();
    window_ = link_.grant(memory_, work_.is_read() ? remote_access::read : remote_access::write);
    const auto description = window_.remote().encode();
    co_await link_.async_send(asio::buffer(description));
  }

  task connect() {
    co_await link_.async_connect(server());
    prepare_memory();
    const message description = co_await link_.async_receive();
    server_memory_ = remote_buffer::decode(description.data());
    pieces_.reserve(pages_per_batch);
  }

  // As the baseline does, this describes every batch anew, on the clock.
  std::span<const piece> pages_of(const phase& current) {
    pieces_.clear();
    for (std::size_t page = 0; page < pages_per_batch; ++page) {
      const std::size_t offset = page_offset(current, page);
      pieces_.push_back(
          {memory_.slice(offset, page_length), server_memory_.slice(offset, page_length)});
    }
    return pieces_;
  }

  asio::const_buffer numbered(std::uint64_t number) {
    stamp_message(message_, number);
    return asio::buffer(message_);
  }

  task start_load() {
    co_await link_.async_write_batch(pages_of(work_.warm_up), asio::deferred);
    co_await link_.async_write_batch(pages_of(work_.measured), asio::deferred);
    load_.start(pages_of(work_.warm_up), work_.queued);
  }

  task run_phase(const phase& current) {
    return command_.side == role::server ? answer(current) : ask(current);
  }

  task ask(phase current) {
    for (std::size_t i = 0; i < current.count; ++i) {
      if (work_.kind == exchange::write_pages) {
        co_await link_.async_write_batch(pages_of(current), numbered(i), asio::deferred);
      } else if (work_.kind == exchange::read_pages) {
        co_await link_.async_read_batch(pages_of(current), numbered(i), asio::deferred);
      } else {
        const meter waiting_for_load;
        co_await load_.until_topped_up();
        off_the_clock_ += waiting_for_load.stop().elapsed;
        co_await link_.async_send(numbered(i));
      }
      check(co_await link_.async_receive(), i);
    }
  }

  task answer(phase current) {
    for (std::size_t i = 0; i < current.count; ++i) {
      check(co_await link_.async_receive(), i);
      co_await link_.async_send(numbered(i));
    }
  }

  channel& link_;
  const command_line& command_;
  const workload& work_;
  memory_region memory_;
  memory_window window_;
  remote_buffer server_memory_;
  std::vector<piece> pieces_;
  std::array<std::byte, message_size> message_{};
  standing_load load_;
  std::chrono::nanoseconds off_the_clock_{};
};

void run(std::span<char* const> arguments) {
  const command_line command = parse_command_line(arguments);
  asio::io_context io(1);
  configure(io.get_executor(), {.waiting = static_cast<wait_mode>(command.mode)});
  channel link(io);
  batch_contestant self(link, command);
  run_to_end(io, self.compete());
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::run);
}
