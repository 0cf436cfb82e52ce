#include "faults/traffic.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t burst_size = 4 * any_socket::largest_piece;

void echo_clients(const std::shared_ptr<any_acceptor>& acceptor) {
  acceptor->accept([acceptor](error_code ec, const any_socket& server) {
    if (!ec) {
      echo(server);
      echo_clients(acceptor);
    }
  });
}

}  // namespace

bool is_iwarp(const endpoint& local) {
  asio::io_context io;
  cm_id probe(io);
  probe.bind(local);
  return probe.device().transport() == transport::iwarp;
}

error_code await(asio::io_context& io, const std::function<void(any_socket::handler)>& start) {
  outcome result;
  start(result.handler());
  run_until(io, [&] { return result.calls != 0; });
  return result.code;
}

void run_for(asio::io_context& io, clock::duration time) {
  run_until(io, [end = clock::now() + time] { return clock::now() >= end; });
}

any_socket connected(asio::io_context& io, kind type, const endpoint& server,
                     const settings& chosen) {
  any_socket client(io, type, chosen);
  const error_code ec = await(io, [&](auto done) { client->connect(server, done); });
  BOOST_TEST_REQUIRE(is(ec, {}), type << ": " << client->diagnostics());
  return client;
}

error_code close(asio::io_context& io, const any_socket& socket) {
  return await(io, [&](auto done) { socket->close(done); });
}

std::pair<error_code, std::string> take(asio::io_context& io, const any_socket& from,
                                        std::size_t least) {
  std::string bytes;
  error_code ending;
  while (!ending && bytes.size() < least) {
    ending = await(io, [&](const any_socket::handler& done) {
      from->take([&bytes, done](error_code ec, const std::string& piece) {
        bytes += piece;
        done(ec);
      });
    });
  }
  return {ending, bytes};
}

any_link::any_link(asio::io_context& io, asio::io_context& server_io, kind type,
                   const settings& chosen, const endpoint& where)
    : client(io, type, chosen), server(server_io, type, chosen) {
  const auto listener = any_acceptor::make(io, type, where);
  std::array<outcome, 2> results;
  client->connect(listener->where(), results[0].handler());
  listener->async_next_request([&](error_code, connection_request request) {
    server->accept(std::move(request), results[1].handler());
  });
  const auto work = asio::make_work_guard(server_io);
  server_io.restart();
  run_until(io, [&] {
    server_io.poll();
    return results[0].code || (results[0].calls != 0 && results[1].calls != 0);
  });
  BOOST_TEST_REQUIRE(is(results[0].code, {}), client->diagnostics());
  BOOST_TEST_REQUIRE(is(results[1].code, {}), server->diagnostics());
}

void echo(const any_socket& socket) {
  socket->take([socket](error_code ec, std::string piece) {
    if (!ec) {
      socket->give(std::move(piece), [socket](error_code failure) {
        if (!failure) {
          echo(socket);
        }
      });
    }
  });
}

echo_server::echo_server(std::shared_ptr<any_acceptor> acceptor) : acceptor_(std::move(acceptor)) {
  echo_clients(acceptor_);
}

std::shared_ptr<conversation> conversation::start(any_socket socket, unsigned last_round) {
  auto started = std::make_shared<conversation>(std::move(socket), last_round);
  started->burst_ = pattern(burst_size);
  started->give_next();
  return started;
}

void conversation::give_next() {
  if (given_ == burst_size) {
    take_next();
    return;
  }
  std::string piece = burst_.substr(given_, any_socket::largest_piece);
  given_ += piece.size();
  socket->give(std::move(piece), [self = shared_from_this()](error_code ec) {
    ec ? self->end(ec) : self->give_next();
  });
}

void conversation::take_next() {
  if (taken_ == burst_size) {
    given_ = taken_ = 0;
    burst_ = burst_.substr(1) + burst_.front();  // So that an earlier round's bytes will not do.
    ++rounds >= last_round ? end({}) : give_next();
    return;
  }
  socket->take([self = shared_from_this()](error_code ec, const std::string& piece) {
    if (!ec && self->burst_.compare(self->taken_, piece.size(), piece) != 0) {
      ec = make_error_code(boost::system::errc::bad_message);
    }
    self->taken_ += piece.size();
    ec ? self->end(ec) : self->take_next();
  });
}

void conversation::end(const error_code& cause) {
  has_ended = true;
  ending = cause;
  ended_at = clock::now();
}

error_code conversation::advance(asio::io_context& io, unsigned more) {
  run_until(io, [this, goal = rounds + more] { return has_ended || rounds >= goal; });
  return ending;
}

error_code conversation::finish(asio::io_context& io) {
  run_until(io, [this] { return has_ended; });
  return ending;
}

boost::test_tools::predicate_result serves(asio::io_context& io, kind type,
                                           const endpoint& server) {
  const any_socket client(io, type);
  error_code ec = await(io, [&](auto done) { client->connect(server, done); });
  ec = ec ? ec : conversation::start(client, 1)->finish(io);
  ec = ec ? ec : close(io, client);
  boost::test_tools::predicate_result result(!ec);
  result.message() << type << ": " << ec.message() << "; " << client->diagnostics();
  return result;
}

boost::test_tools::predicate_result tells_of_death(kind type, const error_code& ending) {
  // A plain connection cannot tell a crash from a close, and reports what its device saw.
  const bool is_plain_form = ending == asio::error::eof || ending == asio::error::broken_pipe ||
                             ending == error::remote_operation_failed ||
                             ending == asio::error::timed_out;
  return is(type == kind::connection && is_plain_form ? asio::error::connection_reset : ending,
            asio::error::connection_reset);
}

ticker::ticker(asio::io_context& io) : io_(io), timer_(std::make_shared<asio::steady_timer>(io)) {
  wait();
}

void ticker::wait() {
  timer_->expires_after(10ms);
  timer_->async_wait([this, alive = std::weak_ptr(timer_)](error_code) {
    if (!alive.expired()) {
      const clock::time_point now = clock::now();
      longest_ = std::max(longest_, now - std::exchange(last_, now));
      wait();
    }
  });
}

boost::test_tools::predicate_result ticker::keeps_ticking() {
  run_until(io_, [this, before = last_] { return last_ != before; });
  BOOST_TEST_MESSAGE("the longest pause of the timer was " << longest_ / 1ms << " ms");
  // The calls that block on Soft-iWARP do so for 10 s or more.
  boost::test_tools::predicate_result result(longest_ < slack);
  result.message() << "the loop stood still for " << longest_ / 1ms << " ms";
  return result;
}

}  // namespace rdmasio::test
