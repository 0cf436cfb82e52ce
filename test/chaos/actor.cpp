#include "chaos/actor.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t largest_message = 300'000;
constexpr std::size_t lent_buffers = 48;

/// Memory that an operation borrows, registered or not. It is spoilt when the handler runs.
class loan {
 public:
  loan(std::size_t size, const protection_domain& domain) {
    error_code refused;
    region_ = domain ? domain.allocate(size, remote_access::none, refused) : memory_region();
    plain_.resize(is_registered() ? 0 : size);
  }

  [[nodiscard]] bool is_registered() const { return region_.size() != 0; }
  [[nodiscard]] const memory_slice& slice() const { return region_; }
  asio::mutable_buffer buffer() {
    return is_registered() ? region_.buffer() : asio::buffer(plain_);
  }

  static void give_back(const std::shared_ptr<loan>& self, stage& to) {
    const std::span bytes(static_cast<char*>(self->buffer().data()), self->buffer().size());
    std::memset(bytes.data(), '#', bytes.size());
    to.returned_buffers.emplace_back([self, bytes] {
      return std::string_view(bytes.data(), bytes.size()) == std::string(bytes.size(), '#');
    });
  }

 private:
  memory_region region_;
  std::string plain_;
};

template <class Link>
class typed_actor final : public actor {
  static constexpr bool is_plain = std::is_same_v<Link, connection>;
  static constexpr bool is_stream = std::is_same_v<Link, stream>;
  static constexpr bool is_channel = std::is_same_v<Link, channel>;
  static constexpr remote_access full = remote_access::read | remote_access::write;

 public:
  template <class Options>
  typed_actor(stage& on, ledger& out, ledger& in, Options options)
      : actor(on, out, in), link_(std::make_unique<Link>(on.io, options)) {
    adopt_ = [options](connection_request& request) { return Link(std::move(request), options); };
  }

  void connect(const endpoint& server) override {
    if constexpr (is_plain) {
      link_->async_resolve(server, booked([this, server](error_code code) {
                             if (code || !link_ || !prepare()) {
                               handshake = code ? code : asio::error::no_memory;
                             } else {
                               link_->async_connect(server, on_handshake());
                             }
                           }));
    } else {
      link_->async_connect(server, on_handshake());
    }
  }

  void accept(connection_request request) override {
    if (link_ && !failure_of([&] { *link_ = adopt_(request); }).code && prepare()) {
      link_->async_accept(on_handshake());
    } else {
      handshake = asio::error::no_memory;
      link_.reset();
    }
  }

  void send(std::size_t least) override {
    // A plain connection has no flow control.
    if (!link_ || (is_plain && out_.under_way() >= lent_buffers)) {
      return;
    }
    const std::array<std::size_t, 8> limits{64, 64, 256, 256, 4000, 4000, 30'000, largest_message};
    const std::size_t size = std::max(
        is_plain ? 0 : least, 8 + stage_.roll(limits.at(stage_.roll(is_plain ? 6 : 8)) - 8));
    std::string bytes = pattern(size, static_cast<unsigned>(stage_.roll(250)));
    bytes.replace(0, 8, std::to_string(10'000'000 + stage_.calls.size()));
    ledger::gift& gift = out_.give(std::move(bytes));
    const auto source = borrow(size);
    asio::buffer_copy(source->buffer(), asio::buffer(gift.bytes));
    ++pending_sends;
    auto handler = booked([this, source, &gift](error_code code, std::size_t taken) {
      --pending_sends;
      gift.outcome = code;
      gift.bytes.resize(code ? gift.bytes.size() : taken);
      loan::give_back(source, stage_);
    });
    if constexpr (is_stream) {
      link_->async_write_some(source->buffer(), std::move(handler));
    } else if (source->is_registered()) {
      link_->async_send(source->slice(), std::move(handler));
    } else {
      link_->async_send(source->buffer(), std::move(handler));
    }
  }

  void receive() override {
    if (!link_) {
      return;
    }
    if constexpr (is_plain) {
      link_->async_receive(booked([this](error_code code, const received& next) {
        const std::string bytes = text_of(next.data());
        if (!code && link_) {
          failure_of([&] { link_->post_receive(next.slice()); });
        }
        on_received(code, asio::buffer(bytes));
      }));
    } else if constexpr (is_stream) {
      const auto destination = borrow(1 + stage_.roll(20'000));
      link_->async_read_some(destination->buffer(), on_filled(destination));
    } else if (stage_.roll(4) != 0) {
      link_->async_receive(
          booked([this](error_code code, message next) { on_received(code, next.data()); }));
    } else if (const auto destination = borrow(largest_message); destination->is_registered()) {
      link_->async_receive(destination->slice(), on_filled(destination));
    } else {
      link_->async_receive(destination->buffer(), on_filled(destination));
    }
  }

  void grant(actor& peer) override {
    if constexpr (is_channel) {
      const auto memory = link_ ? borrow(largest_message) : nullptr;
      memory_window window;
      if (!memory || failure_of([&] { window = link_->grant(memory->slice(), full); }).code) {
        return;
      }
      // After a flush the peer can use the key, as it could after a message.
      link_->async_flush(booked([&peer, range = window.remote()](error_code code) {
        for (int i = 0; i < 3 && !code; ++i) {
          peer.transfer(range);
        }
      }));
      grants_.emplace_back(memory, std::move(window));
    }
  }

  void transfer(const remote_buffer& range) override {
    if constexpr (is_channel) {
      const auto memory = link_ ? borrow(range.size) : nullptr;
      if (!memory || !memory->is_registered()) {
        return;
      }
      std::vector<piece> pieces(1 + stage_.roll(20));
      for (piece& each : pieces) {
        const std::size_t size = stage_.roll(50'000);
        each = {memory->slice().slice(stage_.roll(range.size - size), size),
                range.slice(stage_.roll(range.size - size), size)};
      }
      ++pending_sends;
      auto handler = booked([this, memory](error_code code, std::size_t /*done*/) {
        --pending_sends;
        stage_.refused_batches += code == error::remote_access_denied ? 1U : 0U;
        loan::give_back(memory, stage_);
      });
      switch (stage_.roll(3)) {
        case 0:
          link_->async_write_batch(pieces, asio::const_buffer(), std::move(handler));
          break;
        case 1:
          link_->async_read_batch(pieces, asio::const_buffer(), std::move(handler));
          break;
        default:
          link_->async_write(memory->slice(), range, std::move(handler));
      }
    }
  }

  void revoke() override {
    if constexpr (is_channel) {
      if (link_ && !grants_.empty()) {
        auto [memory, window] = std::move(grants_.front());
        grants_.pop_front();
        ++pending_sends;
        link_->async_revoke(std::move(window), booked([this, lent = memory](error_code code) {
                              --pending_sends;
                              if (!code) loan::give_back(lent, stage_);
                            }));
      }
    }
  }

  void close_in_order() override {
    if (!link_ || std::exchange(has_stopped_reading, true)) {
      return;
    }
    // Without a peer there is nothing to deliver, and a close says nothing.
    auto handler = booked([this, had_peer = handshake == error_code()](error_code code) {
      closing = had_peer ? code : asio::error::not_connected;
    });
    if constexpr (is_plain) {
      link_->async_disconnect(std::move(handler));
    } else {
      link_->async_close(std::move(handler));
    }
  }

  void wait_disconnect() override {
    if (link_) {
      link_->async_wait_disconnect(booked([](error_code) {}));
    }
  }

  void cancel_all() override {
    if (link_) {
      link_->cancel();
    }
  }

  void abort() override {
    if constexpr (!is_plain) {
      if (link_) {
        link_->abort();
      }
    }
    destroy();
  }

  void destroy() override {
    has_stopped_reading = true;
    link_.reset();
  }

  [[nodiscard]] rdma_cm_id* native_handle() const override {
    return link_ ? link_->native_handle() : nullptr;
  }

 private:
  bool prepare() {
    if constexpr (is_plain) {
      return !failure_of([this] { post_receives(*link_, lent_buffers); }).code;
    }
    return true;
  }

  std::shared_ptr<loan> borrow(std::size_t size) {
    protection_domain domain;
    if constexpr (!is_stream) {
      if (is_plain || stage_.roll(2) == 0) {
        failure_of([&] { domain = link_->domain(); });
      }
    }
    return std::make_shared<loan>(size, domain);
  }

  auto on_handshake() {
    return booked([this](error_code code) { handshake = code; });
  }

  auto on_filled(const std::shared_ptr<loan>& destination) {
    return booked([this, destination](error_code code, std::size_t size) {
      const std::string bytes = text_of(asio::buffer(destination->buffer(), size));
      loan::give_back(destination, stage_);
      on_received(code, asio::buffer(bytes));
    });
  }

  std::unique_ptr<Link> link_;
  std::function<Link(connection_request&)> adopt_;
  std::deque<std::pair<std::shared_ptr<loan>, memory_window>> grants_;
};

}  // namespace

std::unique_ptr<actor> actor::make(link_type type, stage& on, ledger& out, ledger& in) {
  // No deadline may pass: the fabric's time stands still, and a run must not depend on the clock.
  const socket_timeouts patient{.handshake = 1h, .close = 1h, .keepalive = 0ms};
  const auto any_of = [&on](auto... sizes) {
    return std::array{std::size_t(sizes)...}.at(on.roll(sizeof...(sizes)));
  };
  if (type == link_type::connection) {
    return std::make_unique<typed_actor<connection>>(
        on, out, in,
        connection_options{.queues = {.send_depth = static_cast<std::uint32_t>(any_of(1, 4, 128))},
                           .timeouts = {1h, 1h}});
  }
  if (type == link_type::stream) {
    return std::make_unique<typed_actor<stream>>(
        on, out, in,
        stream_options{.send_buffer_size = any_of(64, 1000, 65536, 65536),
                       .receive_buffer_size = any_of(64, 3001, 131'072, 131'072),
                       .timeouts = patient});
  }
  channel_options options{.eager_limit = any_of(0, 300, 8192, 8192),
                          .timeouts = patient,
                          .max_buffer_size = any_of(0, 1 << 20, 1 << 21)};
  if (type == link_type::sharing_channel) {
    options.shared_receives = shared_receive_queue{.buffers = 6};
  }
  return std::make_unique<typed_actor<channel>>(on, out, in, options);
}

void actor::cancel_one(asio::cancellation_type type) {
  if (!signals_.empty()) {
    signals_[signals_.size() - 1 - stage_.roll(std::min<std::size_t>(signals_.size(), 4))]->emit(
        type);
  }
}

void actor::flood(actor& peer) {
  for (int i = 0; i < 6; ++i) {
    send(largest_message - stage_.roll(80'000));
  }
  peer.drain();
}

void actor::drain() {
  if (!std::exchange(drains_, true)) {
    receive();
  }
}

void actor::on_received(const error_code& code, asio::const_buffer bytes) {
  if (!code) {
    if (bytes.size() != 0) {  // An empty message is the notice of a batch.
      in_.take(text_of(bytes));
    }
  } else if (code != asio::error::operation_aborted && code != asio::error::not_connected &&
             code != asio::error::bad_descriptor) {
    input_ending = input_ending.value_or(code);
  }
  drains_ = drains_ && (!code || code == asio::error::operation_aborted);
  if (drains_) {
    receive();
  }
}

}  // namespace rdmasio::test
