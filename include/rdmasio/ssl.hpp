// TLS over a `stream`: `boost::asio::ssl::stream<rdmasio::stream>`. With <rdmasio/websocket.hpp>,
// a WebSocket runs over that too. The program links OpenSSL itself.
#pragma once

#include <boost/asio/ssl.hpp>
#include <boost/beast/websocket/ssl.hpp>
#include <rdmasio/stream.hpp>
