// key_value.cpp: a store that serves calls over RDMA and TCP, and its client.
#include <boost/asio.hpp>
#include <iostream>
#include <map>
#include <rdmasio/rpc.hpp>

namespace {

namespace asio = boost::asio;
namespace rpc = rdmasio::rpc;
using namespace std::chrono_literals;

constexpr int no_such_key = 404;

std::string_view text_of(asio::const_buffer bytes) {
  return {static_cast<const char*>(bytes.data()), bytes.size()};
}

void serve(const rdmasio::address_list& addresses) {
  // A reply keeps its value alive, whatever is put under the key meanwhile.
  std::map<std::string, std::shared_ptr<const std::string>, std::less<>> values;
  rpc::service store;
  store.on("put", [&](rpc::call& call) -> asio::awaitable<void> {
    const std::string_view request = text_of(call.request());  // The key, a zero, the value.
    const std::size_t zero = request.find('\0');
    if (zero == std::string_view::npos) co_return call.fail(400, "the key has no end");
    values[std::string(request.substr(0, zero))] =
        std::make_shared<const std::string>(request.substr(zero + 1));
  });
  store.on("get", [&](rpc::call& call) -> asio::awaitable<void> {
    const auto found = values.find(text_of(call.request()));
    if (found == values.end()) co_return call.fail(no_such_key, "no such key");
    const std::shared_ptr<const std::string> value = found->second;
    co_await call.async_reply(asio::buffer(*value));
  });

  rpc::server server({.count = 1}, addresses, store);  // With one thread, `values` needs no lock.
  asio::signal_set signals(server.get_executor(), SIGINT, SIGTERM);
  signals.async_wait([&](rdmasio::error_code ec, int) {
    if (!ec) server.stop(5s);
  });
  std::cout << "listening on " << server.local_addresses() << '\n' << std::flush;
  server.wait();
}

asio::awaitable<void> put(rpc::client& store, std::string key) {
  const std::string value(std::istreambuf_iterator<char>(std::cin), {});
  const std::array<asio::const_buffer, 2> request{asio::buffer(key.c_str(), key.size() + 1),
                                                  asio::buffer(value)};
  co_await store.async_call("put", request, rdmasio::timeout(60s));
}

asio::awaitable<void> get(rpc::client& store, std::string key) {
  const rdmasio::message value =
      co_await store.async_call("get", asio::buffer(key), rdmasio::timeout(60s));
  if (!(std::cout << text_of(value.data()) << std::flush)) throw std::runtime_error("cannot write");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view verb = argc > 1 ? argv[1] : "";
  if (verb == "serve" && argc == 3) {
    serve(argv[2]);
  } else if ((verb == "put" || verb == "get") && argc == 4) {
    asio::io_context io;
    rpc::client store(io, argv[2]);
    auto done = asio::co_spawn(io, (verb == "put" ? put : get)(store, argv[3]), asio::use_future);
    io.run();
    done.get();
  } else {
    std::cerr << "usage: key_value serve ADDRESSES\n"
                 "       key_value put ADDRESSES KEY <VALUE\n"
                 "       key_value get ADDRESSES KEY >VALUE\n";
    return 2;
  }
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
