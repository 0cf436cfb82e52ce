#include "stream/stream_link.hpp"

#include <cstring>
#include <utility>

#include "core/process_wide.hpp"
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

/// With native InfiniBand addresses, rsockets put a header of their own before a request's hello.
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

/// Where the target list starts, after a ring of `size` bytes.
constexpr std::size_t list_offset(std::size_t size) {
  return (size + stream_hello::slot_size - 1) / stream_hello::slot_size * stream_hello::slot_size;
}

}  // namespace

const handshake_codec& stream_codec() noexcept { return never_destroyed<rsocket_codec>(); }

connection_options stream_link::connection_options_for(const stream_options& options) {
  connection_options below{
      .queues = {.send_depth = send_depth, .receive_depth = receive_depth, .max_slices = 1},
      .parameters = options.parameters,
      .local = options.local};
  below.parameters.outgoing_reads = below.parameters.incoming_reads = 1;
  return below;
}

stream_link::stream_link(queue_pair& queues, deferred_task& owner,
                         const stream_options& options) noexcept
    : queues_(queues),
      owner_(owner),
      send_size_(options.send_buffer_size),
      receive_size_(options.receive_buffer_size / 2 * 2),
      max_send_size_(options.send_buffer_size == stream_options().send_buffer_size
                         ? options.max_send_buffer_size
                         : 0),
      max_receive_size_(options.receive_buffer_size == stream_options().receive_buffer_size
                            ? options.max_receive_buffer_size
                            : 0),
      batch_size_(send_size_ / 2) {}

/// As Linux does, this takes any size and corrects it. Programs ask for large buffers freely, so
/// those are not locked until they are needed.
void stream_link::limit_buffer(buffer_side side, std::size_t size, bool may_resize) noexcept {
  constexpr std::size_t smallest = 4096;
  size = std::clamp(size, smallest, largest_buffer) / 2 * 2;
  const bool sends = side == buffer_side::send;
  if (may_resize && sends) {
    send_size_ = std::min(size, stream_options().send_buffer_size);
    batch_size_ = send_size_ / 2;
  } else if (may_resize) {
    receive_size_ = std::min(size, stream_options().receive_buffer_size);
  }
  (sends ? max_send_size_ : max_receive_size_) = size;
  if (const auto& growth = sends ? send_growth_ : receive_growth_) {
    growth->limit(size);
  }
}

std::size_t stream_link::buffer_limit(buffer_side side) const noexcept {
  return side == buffer_side::send ? std::max(send_size_, max_send_size_)
                                   : std::max(receive_size_, max_receive_size_);
}

std::size_t stream_link::window_size(buffer_side side) const noexcept {
  return side == buffer_side::send ? std::max(send_size_, grown_outgoing_.size())
                                   : std::max(receive_size_, grown_incoming_.size());
}

region_plans stream_link::plan_regions() const {
  // The target list is read without a completion, so its region must keep the order of writes.
  return {{send_size_ + (receive_depth * word_size), with_relaxed_ordering},
          {list_offset(receive_size_) + stream_protocol::target_list_size,
           {.access = remote_access::write}}};
}

void stream_link::take_regions(connection_regions regions) {
  outgoing_ = std::move(regions.front());
  incoming_ = std::move(regions.back());
  for (std::size_t i = 0; i < receive_depth; ++i) {
    queues_.queue_receive(outgoing_.slice(send_size_ + (i * word_size), word_size));
  }
  queues_.post_queued_receives();
}

stream_hello stream_link::own_hello() const {
  const remote_buffer exposed = incoming_.remote();
  return {.credits = window,
          .target_list = {exposed.address + list_offset(receive_size_), stream_protocol::slot_count,
                          exposed.key},
          .first_buffer = exposed.slice(0, receive_size_ / 2)};
}

private_bytes stream_link::hello(const connection_info& info) const {
  private_bytes bytes(hello_offset(info, !info.offered));
  const auto encoded = own_hello().encode();
  bytes.insert(bytes.end(), encoded.begin(), encoded.end());
  return bytes;
}

bool stream_link::negotiate(const connection_info& info) {
  const stream_hello peer = stream_hello::decode(peer_hello(info));
  sends_words_ = info.over == transport::iwarp;
  const stream_protocol::memory buffers{
      .outgoing = {outgoing_.data(), send_size_},
      .incoming = {incoming_.data(), receive_size_},
      .target_list = std::span<std::byte, stream_protocol::target_list_size>(
          incoming_.data() + list_offset(receive_size_), stream_protocol::target_list_size)};
  protocol_ = std::make_unique<stream_protocol>(buffers, own_hello(), peer, sends_words_);
  reposts_with_credits_ = peer.is_extended;
  return peer.is_extended;
}

void stream_link::forget() noexcept {
  send_growth_.reset();
  receive_growth_.reset();
  protocol_.reset();
  outgoing_ = incoming_ = grown_outgoing_ = grown_incoming_ = {};
  zero_copy_end_ = last_data_number_ = first_ring_end_ = 0;
  batch_size_ = send_size_ / 2;
}

void stream_link::note_full() noexcept {
  if (protocol().is_send_ring_the_limit()) {
    note_limited(send_growth_, protocol().total_sent(),
                 {send_size_, 0, max_send_size_, with_relaxed_ordering});
  }
}

void stream_link::note_receive_limit() noexcept {
  note_limited(receive_growth_, protocol().total_read(),
               {receive_size_, 0, max_receive_size_, {.access = remote_access::write}});
}

void stream_link::note_limited(std::unique_ptr<growing_buffer>& growth, const std::uint64_t& total,
                               const growing_buffer::plan& sizes) noexcept {
  if (!growth && sizes.most > sizes.starting_window && queues_.is_open()) {
    attempt([&] {
      growth = std::make_unique<growing_buffer>(queues_.engine(), queues_.domain(), owner_, total,
                                                sizes);
    });
  }
  if (growth) {
    growth->note_limited();
  }
}

void stream_link::follow_growth() {
  if (send_growth_ && send_growth_->region().data() != grown_outgoing_.data()) {
    use_send_ring(send_growth_->region());
  }
  if (receive_growth_ && receive_growth_->region().data() != grown_incoming_.data()) {
    const memory_region& grown = grown_incoming_ = receive_growth_->region();
    protocol().use_receive_memory(
        grown.size() == 0
            ? receive_buffers::memory()
            : receive_buffers::memory{{grown.data(), grown.size()}, grown.remote(), grown});
  }
}

/// The work requests in flight keep the old ring registered.
void stream_link::use_send_ring(const memory_region& grown) noexcept {
  const std::span<std::byte> ring = grown.size() != 0 ? std::span(grown.data(), grown.size())
                                                      : std::span(outgoing_.data(), send_size_);
  if ((grown.size() != 0 || queues_.reached_mark() >= first_ring_end_) &&
      protocol().use_send_ring(ring)) {
    first_ring_end_ = grown_outgoing_.size() == 0 ? zero_copy_end_ : first_ring_end_;
    grown_outgoing_ = grown;
    batch_size_ = std::min(ring.size() / 2, stream_protocol::largest_piece);
  }
}

[[gnu::flatten]] bool stream_link::take_arrivals() {
  const bool is_iwarp = sends_words_;
  bool any = false;
  while (const received* const arrived = queues_.peek_message()) {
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
    if (reposts_with_credits_ || !queues_.is_open()) {
      queues_.set_first_receive_aside();
    } else {
      queues_.repost_first_receive();
    }
    queues_.count_received(protocol().on_word(word, written));
  }
  return any;
}

[[gnu::flatten, gnu::noinline]] void stream_link::post_words() {
  const bool is_iwarp = sends_words_;
  work_chain work = queues_.chain();
  while (!protocol().is_idle() && queues_.unfinished_sends() < most_requests) {
    const auto next = protocol().next_word(queues_.unfinished_sends() < most_requests_for_data);
    if (!next) {
      if (protocol().waits_for_peer()) {
        queues_.count_credit_wait(protocol().total_sent());
      }
      break;
    }
    if (stream_protocol::is_credit(next->word)) {
      queues_.repost_receives_aside();
    }
    const std::size_t size = next->payload.size();
    const work_chain::destination to{next->target, !is_iwarp, next->word};
    queues_.count_sent(next->is_data ? size : 0);
    if (next->is_data && !work.goes_inline(size)) {
      zero_copy_end_ = protocol().total_sent();
      work.zero_copy(to, grown_outgoing_.size() != 0 ? grown_outgoing_ : outgoing_,
                     {next->payload.data(), size}, zero_copy_end_);
    } else if (size != 0) {
      // Not `ranges::copy`, which g++ 12 does byte by byte.
      std::copy_n(next->payload.data(), size, work.copied(to, size));
    } else if (!is_iwarp) {
      append_filler(next->word);
    }
    if (is_iwarp) {
      std::memcpy(work.copied({}, word_size), &next->word, word_size);
    }
    last_data_number_ = next->is_data ? queues_.submitted_sends() : last_data_number_;
  }
  work.post();
  release_finished();
}

[[gnu::noinline]] void stream_link::append_filler(std::optional<std::uint32_t> word) {
  const stream_protocol::outgoing_word filler = protocol().filler();
  std::ranges::copy(filler.payload,
                    queues_.chain().copied({filler.target, word.has_value(), word.value_or(0)},
                                           filler.payload.size()));
}

void stream_link::ping_device() {
  append_filler(std::nullopt);
  queues_.chain().post_signalled();
}

void stream_link::release_rings() noexcept {
  send_growth_.reset();
  receive_growth_.reset();
  outgoing_ = grown_outgoing_ = grown_incoming_ = {};
  attempt([this] { protocol().on_disconnected(); });
  if (protocol().readable() == 0) {
    incoming_ = {};
  }
}

bool stream_link::has_finished_data() const noexcept {
  return protocol().unsent() == 0 && queues_.finished_sends() >= last_data_number_;
}

}  // namespace rdmasio::detail
