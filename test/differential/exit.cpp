// A process writes and leaves, while its reader has yet to start. The argument is its program.
#include <fcntl.h>
#include <sys/wait.h>

#include <boost/test/data/test_case.hpp>

#include "differential/sockets.hpp"
#include "support/shell.hpp"

namespace rdmasio::test {
namespace {

/// More than a stream's peer has room for, and less than both its buffers together.
constexpr std::size_t size = std::size_t{180} * 1024;

template <class Socket>
transcript leaving_by(const std::string& how) {
  asio::io_context io;
  typename socket_kind<Socket>::acceptor listener(io, socket_kind<Socket>::any_port());
  std::array<int, 2> output{};
  BOOST_REQUIRE(pipe2(output.data(), O_CLOEXEC) == 0);
  asio::posix::stream_descriptor said(io, output[0]);
  std::ostringstream command;
  command << "exec '" << boost::unit_test::framework::master_test_suite().argv[1] << "' "
          << (std::is_same_v<Socket, stream> ? "rdma " : "tcp ") << listener.local_endpoint() << ' '
          << size << ' ' << how;
  const pid_t writer = start_shell(command.str(), output[1]);
  close(output[1]);

  Socket reader(io);
  BOOST_REQUIRE(is(wait_for(io, listener.async_accept(reader, asio::deferred)), {}));
  std::string result;
  BOOST_TEST(is(wait_for(io, asio::async_read_until(said, asio::dynamic_buffer(result), '\n',
                                                    asio::deferred)),
                {}));
  asio::steady_timer late(io, 2s);
  BOOST_TEST(is(wait_for(io, late.async_wait(asio::deferred)), {}));

  transcript seen{"the write: " + result, read_to_end(io, reader, pattern(size))};
  int status = -1;
  run_until(io, [&] { return waitpid(writer, &status, WNOHANG) == writer; });
  seen.push_back(line("status", static_cast<std::size_t>(status)));
  return seen;
}

constexpr std::array ways_to_leave{"close", "return",       "handler", "static",
                                   "exit",  "other_thread", "blocking"};

BOOST_DATA_TEST_CASE_F(clean_slate, what_a_process_wrote_arrives_however_it_leaves, ways_to_leave,
                       how) {
  const transcript over_tcp = leaving_by<tcp_socket>(how);
  BOOST_TEST(over_tcp.at(1) == line("the right bytes, then", asio::error::eof, size));
  expect_same(over_tcp, leaving_by<stream>(how));
}

}  // namespace
}  // namespace rdmasio::test
