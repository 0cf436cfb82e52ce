#include "service/session.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/assert.hpp>

#include "service/failure_report.hpp"

namespace rdmasio::detail {

session::~session() {
  if (!has_begun_ || phase_ == phase::ended || forks_.is_in_child()) {
    return;
  }
  attempt([this] {
    if (socket_ && !is_reply_complete_) {
      socket_->abort();
    }
    socket_.reset();
    asio::post(executor_, [on_end = std::move(on_end_), client = client_] {
      on_end({client, {asio::error::no_memory, "serve " + client.peer.where.to_string()}});
    });
  });
}

void session::run(const socket_opener& open, socket_account& account, arrival client) {
  BOOST_ASSERT(phase_ == phase::opening);
  has_begun_ = true;
  if (was_cut_off_) {
    end();
    return;
  }
  try {
    socket_ = open(executor_, std::move(client), client_);
    client_.number = socket_->count_in(account).number;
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
                       self->is_reply_complete_ = !thrown;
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
    return;
  }
  is_reply_complete_ = true;
  if (was_cut_off_ ||
      !socket_->close_in_order(std::bind_front(&session::on_closed, shared_from_this()))) {
    end();
  }
}

void session::on_closed(const error_code& loss) {
  end(loss && !was_cut_off_
          ? with_explanation({loss, "deliver the reply to " + client_.peer.where.to_string()})
          : diagnostics());
}

bool session::is_expected(const error_code& ending) const {
  // These codes are expected only from the client's socket. From a file or a backend they mean a
  // truncated reply, which must not look complete to the client.
  const bool is_end = ending == asio::error::eof || ending == asio::error::broken_pipe;
  return !ending || (is_end && socket_->may_have_reported(ending)) || was_cut_off_ ||
         (was_asked_to_finish_ && ending == asio::error::operation_aborted);
}

diagnostics session::describe(const std::exception_ptr& thrown) const {
  return with_explanation(describe_exception(thrown, "serve " + client_.peer.where.to_string()));
}

diagnostics session::with_explanation(diagnostics cause) const {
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
  std::exchange(on_end_, nullptr)({client_, std::move(failure), was_cut_off_});
}

}  // namespace rdmasio::detail
