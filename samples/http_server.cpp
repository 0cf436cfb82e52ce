// Serves the files of a folder with Beast, over RDMA and TCP at once: one io_context, and one
// handler for both. On iWARP the two need different ports, as an iWARP port is a TCP port.

#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <filesystem>

#include "common.hpp"

namespace {

namespace beast = boost::beast;
namespace http = beast::http;
namespace fs = std::filesystem;
using asio::ip::tcp;
using request = http::request<http::empty_body>;

/// How long a client may take to send a request, or to take more of a response.
constexpr std::chrono::seconds patience{30};

/// The decoded path of a request's target. Empty if it is malformed, or has a `..`.
std::optional<fs::path> path_of(std::string_view target) {
  if (!target.starts_with('/')) return std::nullopt;
  std::string decoded;
  for (target = target.substr(0, target.find('?')); !target.empty();) {
    if (target.front() != '%') {
      decoded += target.front();
      target.remove_prefix(1);
      continue;
    }
    const std::string_view digits = target.substr(1, 2);
    unsigned char byte = 0;
    const char* const end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
    if (end - digits.begin() != 2 || byte == 0) return std::nullopt;
    decoded += static_cast<char>(byte);
    target.remove_prefix(3);
  }
  fs::path path = fs::path(decoded).relative_path();
  if (std::ranges::find(path, "..") != path.end()) return std::nullopt;
  return path;
}

/// Opens the file that `asked` names. `folder` is canonical.
http::status open_file(const request& asked, const fs::path& folder,
                       http::file_body::value_type& file) {
  if (asked.method() != http::verb::get && asked.method() != http::verb::head) {
    return http::status::not_implemented;
  }
  const std::optional<fs::path> path = path_of(asked.target());
  if (!path) return http::status::bad_request;

  std::error_code missing;
  const fs::path real = fs::canonical(folder / *path, missing);
  // Opening anything else, such as a pipe, could block the thread that runs the `io_context`.
  if (missing || !fs::is_regular_file(real, missing)) return http::status::not_found;
  // A symbolic link may lead out of the folder.
  if (*real.lexically_relative(folder).begin() == "..") return http::status::forbidden;

  beast::error_code unreadable;
  file.open(real.c_str(), beast::file_mode::scan, unreadable);
  return unreadable ? http::status::forbidden : http::status::ok;
}

http::message_generator respond(const request& asked, const fs::path& folder,
                                std::string_view transport) {
  http::file_body::value_type file;
  const http::status status = open_file(asked, folder, file);
  std::cout << transport << ' ' << asked.method_string() << ' '
            << sample::printable({asked.target().data(), asked.target().size()}) << ' '
            << static_cast<int>(status) << '\n';

  http::response<http::empty_body> header(status, asked.version());
  header.keep_alive(asked.keep_alive());
  header.content_length(file.size());
  if (status != http::status::ok || asked.method() == http::verb::head) return header;
  return http::response<http::file_body>(std::move(header.base()), std::move(file));
}

/// `Stream` is `rdmasio::stream` or `beast::tcp_stream`.
template <class Stream>
asio::awaitable<void> serve(Stream client, fs::path folder, std::string_view transport) {
  beast::flat_buffer buffer;
  for (bool keep_alive = true; keep_alive;) {
    request asked;
    beast::error_code ec;
    client.expires_after(patience);
    co_await http::async_read(client, buffer, asked, asio::redirect_error(asio::use_awaitable, ec));
    if (ec == http::error::end_of_stream) co_return;
    if (ec) throw beast::system_error(ec.value(), ec.category(), "read a request");

    keep_alive = asked.keep_alive();
    for (http::message_generator response = respond(asked, folder, transport);
         !response.is_done();) {
      const auto bytes = response.prepare(ec);
      if (ec) throw beast::system_error(ec.value(), ec.category(), "read a file");
      client.expires_after(patience);
      response.consume(co_await client.async_write_some(bytes, asio::use_awaitable));
    }
  }
}

template <class Stream, class Acceptor>
asio::awaitable<void> accept_clients(Acceptor& acceptor, fs::path folder,
                                     std::string_view transport) {
  for (;;) {
    Stream client(co_await acceptor.async_accept(asio::use_awaitable));
    asio::co_spawn(acceptor.get_executor(), serve(std::move(client), folder, transport),
                   sample::print_failure);
  }
}

asio::awaitable<void> run_server(std::string rdma_address, std::string tcp_address,
                                 fs::path folder) {
  using namespace asio::experimental::awaitable_operators;
  if (!fs::is_directory(folder)) throw std::runtime_error(folder.string() + " is not a folder");
  folder = fs::canonical(folder);

  const auto executor = co_await asio::this_coro::executor;
  rdmasio::stream::acceptor over_rdma(executor, co_await sample::resolve(rdma_address));
  tcp::acceptor over_tcp(executor, tcp::endpoint(co_await sample::resolve(tcp_address)));
  std::cout << "listening on " << over_rdma.local_endpoint() << " (RDMA) and "
            << over_tcp.local_endpoint() << " (TCP)\n";
  co_await (accept_clients<rdmasio::stream>(over_rdma, folder, "RDMA") &&
            accept_clients<beast::tcp_stream>(over_tcp, folder, "TCP"));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return sample::usage("http_server RDMA_ADDRESS TCP_ADDRESS FOLDER");
  return sample::run_until_signal(run_server(argv[1], argv[2], argv[3]));
}
