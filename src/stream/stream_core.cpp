#include "stream/stream_core.hpp"

#include <cstring>
#include <utility>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::uint16_t window = 240;
constexpr std::uint32_t receive_depth = window + stream_protocol::spare_receives;
constexpr std::uint32_t send_depth = 127;  // With the spare slot, a power of two.
constexpr std::size_t word_size = sizeof(std::uint32_t);

/// A word takes two requests on iWARP. Data leaves room for a few that are not data.
constexpr std::uint64_t most_requests = send_depth - 2;
constexpr std::uint64_t most_requests_for_data = send_depth - 10;

/// With native InfiniBand addresses, stock puts a header of its own before a request's hello.
constexpr std::size_t native_request_prefix = 36;

std::size_t hello_offset(const connection_info& info, bool is_request) {
  const bool is_native = info.addresses.local.family() == address_family::infiniband;
  return is_native && is_request ? native_request_prefix : 0;
}

asio::const_buffer peer_hello(const connection_info& info) {
  return asio::buffer(info.peer_data) + hello_offset(info, info.offered.has_value());
}

class rsocket_codec final : public handshake_codec {
 public:
  [[nodiscard]] std::string validate(const connection_info& info) const override {
    return std::string(stream_hello::validate(peer_hello(info), info.over == transport::iwarp));
  }
  [[nodiscard]] asio::const_buffer application_data(
      const connection_info& /*facts*/) const override {
    return {};
  }

 private:
  [[nodiscard]] std::size_t room_in(std::size_t /*raw*/) const noexcept override { return 0; }
};

connection_options connection_options_for(const stream_options& options) {
  connection_options below{
      .queues = {.send_depth = send_depth, .receive_depth = receive_depth, .max_slices = 1},
      .parameters = options.parameters,
      .local = options.local};
  below.parameters.outgoing_reads = below.parameters.incoming_reads = 1;
  return below;
}

/// Where the target list starts, after a ring of `size` bytes.
constexpr std::size_t list_offset(std::size_t size) {
  return (size + stream_hello::slot_size - 1) / stream_hello::slot_size * stream_hello::slot_size;
}

}  // namespace

const handshake_codec& stream_codec() noexcept {
  static const rsocket_codec instance;
  return instance;
}

stream_core::stream_core(io_engine& engine, const stream_options& options)
    : socket_core(engine, stream_codec(), options.timeouts, connection_options_for(options)),
      send_size_(options.send_buffer_size),
      receive_size_(options.receive_buffer_size / 2 * 2),
      reads_(engine),
      writes_(engine) {
  connection().isolate();
}

region_plans stream_core::plan_regions() const {
  // The target list is read without a completion, so its region must keep the order of writes.
  return {{send_size_ + (receive_depth * word_size), with_relaxed_ordering},
          {list_offset(receive_size_) + stream_protocol::target_list_size,
           {.access = remote_access::write}}};
}

void stream_core::take_regions(connection_regions regions) {
  outgoing_ = std::move(regions.front());
  incoming_ = std::move(regions.back());
  for (std::size_t i = 0; i < receive_depth; ++i) {
    queues().receives.queue_receive(outgoing_.slice(send_size_ + (i * word_size), word_size));
  }
  queues().receives.post_queued();
}

stream_hello stream_core::own_hello() const {
  const remote_buffer exposed = incoming_.remote();
  return {.credits = window,
          .target_list = {exposed.address + list_offset(receive_size_), stream_protocol::slot_count,
                          exposed.key},
          .first_buffer = exposed.slice(0, receive_size_ / 2)};
}

private_bytes stream_core::hello(asio::const_buffer /*application_data*/) const {
  const connection_info& info = wire().id().info();
  private_bytes bytes(hello_offset(info, !info.offered));
  const auto encoded = own_hello().encode();
  bytes.insert(bytes.end(), encoded.begin(), encoded.end());
  return bytes;
}

control_protocol& stream_core::negotiate(const connection_info& info) {
  const stream_hello peer = stream_hello::decode(peer_hello(info));
  if (!peer.is_extended) {
    note_rsocket_peer();
  }
  const stream_protocol::memory buffers{
      .outgoing = {outgoing_.data(), send_size_},
      .incoming = {incoming_.data(), receive_size_},
      .target_list = std::span<std::byte, stream_protocol::target_list_size>(
          incoming_.data() + list_offset(receive_size_), stream_protocol::target_list_size)};
  protocol_ = std::make_unique<stream_protocol>(buffers, own_hello(), peer, sends_words());
  return protocol().control();
}

void stream_core::forget() noexcept {
  protocol_.reset();
  outgoing_ = incoming_ = {};
  zero_copy_end_ = last_data_number_ = 0;
}

[[gnu::flatten]] bool stream_core::take_arrivals() {
  const bool is_iwarp = sends_words();
  bool any = false;
  while (std::optional<received> arrived = queues().receives.take()) {
    any = true;
    if (is_iwarp ? arrived->size() != word_size : !arrived->is_write()) {
      fail_protocol("the peer sent something other than a control word");
    }
    std::uint32_t word = arrived->immediate().value_or(0);
    std::optional<std::uint32_t> written;
    if (is_iwarp) {
      std::memcpy(&word, arrived->data().data(), word_size);
    } else {
      written = static_cast<std::uint32_t>(arrived->size());
    }
    connection().post_receive(std::move(*arrived).slice());
    protocol().on_word(word, written);
  }
  return any;
}

void stream_core::release_finished() noexcept {
  const std::uint64_t reached = queues().sends.reached_mark();
  // What went inline after the last request that lent memory is free as soon as that one is.
  protocol().release(reached == zero_copy_end_ ? protocol().total_sent() : reached);
}

[[gnu::flatten, gnu::noinline]] void stream_core::post_words() {
  const send_queue& sends = queues().sends;
  const bool is_iwarp = sends_words();
  work_chain work = chain();
  while (!protocol().is_idle() && sends.unfinished() < most_requests) {
    const auto next = protocol().next_word(sends.unfinished() < most_requests_for_data);
    if (!next) {
      break;
    }
    const std::size_t size = next->payload.size();
    const work_chain::destination to{next->target, !is_iwarp, next->word};
    if (next->is_data && !work.goes_inline(size)) {
      zero_copy_end_ = protocol().total_sent();
      work.zero_copy(to, outgoing_, {next->payload.data(), size}, zero_copy_end_);
    } else if (size != 0 || !is_iwarp) {
      // Not `ranges::copy`, which g++ 12 does byte by byte.
      std::copy_n(next->payload.data(), size, work.copied(to, size));
    }
    if (is_iwarp) {
      std::memcpy(work.copied({}, word_size), &next->word, word_size);
    }
    last_data_number_ = next->is_data ? sends.submitted() : last_data_number_;
  }
  work.post();
  release_finished();
}

bool stream_core::has_unsent() const noexcept {
  return protocol().unsent() != 0 || protocol().owes_shutdown();
}

bool stream_core::has_finished_data() const noexcept {
  return protocol().unsent() == 0 && queues().sends.finished() >= last_data_number_;
}

}  // namespace rdmasio::detail
