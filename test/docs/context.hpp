// What the fragments of code in the manual take for granted, page by page.
#pragma once

#include <spdlog/sinks/stdout_sinks.h>

#include <boost/beast/http.hpp>
#include <boost/beast/websocket.hpp>
#include <iostream>
#include <rdmasio/ssl.hpp>
#include <rdmasio/websocket.hpp>

#include "fabric/fabric.hpp"
#include "support/test.hpp"

namespace docs {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
namespace websocket = beast::websocket;
using namespace std::chrono_literals;

extern asio::io_context io;
extern asio::any_io_executor executor;
extern rdmasio::endpoint where;
extern rdmasio::endpoint server;

namespace beast_page {
extern rdmasio::stream client;
extern beast::flat_buffer buffer;
extern http::request<http::empty_body> request;
extern http::response<http::empty_body> response;
extern asio::ssl::context context;
}  // namespace beast_page

namespace channels_page {
extern rdmasio::channel c;
extern rdmasio::memory_region memory;
extern rdmasio::channel peer;
extern rdmasio::memory_region cache;
extern rdmasio::memory_window window;
extern rdmasio::remote_buffer granted;
extern std::vector<std::pair<std::size_t, std::size_t>> plan;
extern std::size_t page;
extern std::string request_id;
bool authorised(asio::const_buffer token);
}  // namespace channels_page

namespace datagrams_page {
extern std::array<char, 64> data;
}

namespace errors_page {
extern rdmasio::stream s;
}

namespace memory_page {
extern rdmasio::connection connection;
extern std::vector<int> table;
extern int fd;
extern std::size_t size;
std::size_t fill(asio::mutable_buffer room);
}  // namespace memory_page

namespace monitoring_page {
extern rdmasio::server<rdmasio::stream> service;
}

namespace rpc_page {
namespace rpc = rdmasio::rpc;
extern std::map<std::string, std::string> table;
extern std::string key;
extern rpc::service methods;
extern rpc::client client;
std::string key_of(asio::const_buffer request);
}  // namespace rpc_page

namespace services_page {
extern rdmasio::server<rdmasio::channel> server;
extern rdmasio::channel client;
extern rdmasio::connection_pool_options<rdmasio::channel> options;
extern std::string request;
asio::awaitable<void> answer(rdmasio::channel& to, const rdmasio::message& asked);
}  // namespace services_page

}  // namespace docs
