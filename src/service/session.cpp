#include "service/session.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/assert.hpp>

#include "service/failure_report.hpp"

namespace rdmasio::detail {

void session::run(const socket_opener& open, arrival client) {
  BOOST_ASSERT(phase_ == phase::opening);
  if (was_cut_off_) {
    end();
    return;
  }
  try {
    peer_ = peer_of(client);
    socket_ = open(executor_, std::move(client));
  } catch (const std::exception&) {
    end(describe(std::current_exception()));
    return;
  }
  phase_ = phase::serving;
  asio::co_spawn(executor_, socket_->serve(),
                 asio::bind_cancellation_slot(
                     signal_.slot(), [self = shared_from_this()](std::exception_ptr thrown) {
                       // Continue in a posted handler: the coroutine's last frame still exists, and
                       // refers to the signal.
                       self->phase_ = phase::closing;
                       asio::post(self->executor_,
                                  [self, thrown = std::move(thrown)] { self->on_served(thrown); });
                     }));
}

void session::ask_to_finish() {
  was_asked_to_finish_ = true;
  if (phase_ == phase::serving) {
    // Partial, because `async_read` does not forward total cancellation.
    signal_.emit(asio::cancellation_type::partial);
  }
}

void session::cut_off() {
  if (phase_ == phase::ended) {
    return;
  }
  was_cut_off_ = true;
  // Cancel first: the handler may wait on an `any_stream`'s `tcp()`, which the abort destroys.
  if (phase_ == phase::serving) {
    signal_.emit(asio::cancellation_type::terminal);
  }
  if (phase_ != phase::opening) {
    socket_->abort();
  }
}

void session::on_served(const std::exception_ptr& thrown) {
  if (diagnostics cause = thrown ? describe(thrown) : diagnostics(); !is_expected(cause.code)) {
    socket_->abort();
    end(std::move(cause));
  } else if (was_cut_off_ ||
             !socket_->close_in_order([self = shared_from_this()] { self->end(); })) {
    end();
  }
}

bool session::is_expected(const error_code& ending) const {
  // These codes are expected only from the client's socket. From a file or a backend they mean a
  // truncated reply, which must not look complete to the client.
  const bool is_end = ending == asio::error::eof || ending == asio::error::broken_pipe;
  return !ending || (is_end && socket_->has_client_finished()) || was_cut_off_ ||
         (was_asked_to_finish_ && ending == asio::error::operation_aborted);
}

diagnostics session::describe(const std::exception_ptr& thrown) const {
  diagnostics cause = describe_exception(thrown, "serve " + peer_.to_string());
  if (socket_ && cause.detail.empty()) {
    if (diagnostics fuller = socket_->explanation(); fuller.code == cause.code) {
      cause.device = std::move(fuller.device);
      cause.detail = std::move(fuller.detail);
    }
  }
  return cause;
}

void session::end(diagnostics failure) {
  BOOST_ASSERT(phase_ != phase::ended);
  phase_ = phase::ended;
  socket_.reset();
  std::exchange(on_end_, nullptr)({std::move(failure), was_cut_off_});
}

}  // namespace rdmasio::detail
