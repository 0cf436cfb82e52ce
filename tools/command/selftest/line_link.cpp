#include "selftest/line_link.hpp"

#include <boost/asio/local/connect_pair.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>

#include "output.hpp"

namespace rdmasio::command::selftest {
namespace {

constexpr std::size_t longest_line = 8192;

}  // namespace

std::string format_line(std::string_view keyword, std::string_view text) {
  return fmt::format("{} {}", keyword, printable(text)).substr(0, longest_line - 1) + '\n';
}

asio::awaitable<std::optional<line>> line_link::read() {
  const auto [failure, size] = co_await asio::async_read_until(
      socket_, asio::dynamic_buffer(unread_, longest_line), '\n', with_code);
  if (failure == asio::error::operation_aborted) throw boost::system::system_error(failure);
  if (failure) co_return std::nullopt;
  const std::string whole = printable(std::string_view(unread_).substr(0, size - 1));
  unread_.erase(0, size);
  const std::size_t space = whole.find(' ');
  co_return line{whole.substr(0, space), space == std::string::npos ? "" : whole.substr(space + 1)};
}

task line_link::write(std::string keyword, std::string text) {
  const std::string bytes = format_line(keyword, text);
  co_await asio::async_write(socket_, asio::buffer(bytes), with_code);
}

void line_link::finish_writing() {
  error_code has_closed;
  std::ignore = socket_.shutdown(socket_type::shutdown_send, has_closed);
}

std::pair<line_link::socket_type, line_link::socket_type> socket_pair(
    const asio::any_io_executor& executor) {
  asio::local::stream_protocol::socket one(executor);
  asio::local::stream_protocol::socket other(executor);
  asio::local::connect_pair(one, other);
  return {std::move(one), std::move(other)};
}

}  // namespace rdmasio::command::selftest
