#include <limits>
#include <rdmasio/rpc/server.hpp>

#include "rpc/channel_transport.hpp"
#include "rpc/served_client.hpp"
#include "rpc/wire.hpp"
#include "service/server_core.hpp"

namespace rdmasio::rpc {
namespace {

void check_server_options(const server_options& options) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) {
      detail::fail(rdmasio::error::invalid_option, "make an rpc::server", {}, std::string(rule));
    }
  };
  require(options.max_request_size <= std::numeric_limits<std::uint32_t>::max(),
          "max_request_size must be below 4 GiB");
  require(options.max_request_size <= options.max_bytes,
          "max_request_size must not be above max_bytes");
  require(options.max_calls_per_client != 0 &&
              options.max_calls_per_client <= std::numeric_limits<std::uint16_t>::max(),
          "max_calls_per_client must be from 1 to 65535");
  require(options.max_calls != 0, "max_calls must be at least 1");
  require(options.max_connections != 0, "max_connections must be at least 1");
}

}  // namespace

service& service::on(std::string_view name, handler_type handler, fetch request) {
  const auto refuse = [name](std::string why) {
    detail::fail(rdmasio::error::invalid_option, fmt::format("add the method '{}'", name), {},
                 std::move(why));
  };
  if (name.empty() || name.size() > detail::calls::longest_method) {
    refuse(fmt::format("a name must have 1 to {} bytes", detail::calls::longest_method));
  }
  if (!handler) {
    refuse("the handler is empty");
  }
  if (!state_.emplace(name, method{std::move(handler), request}).second) {
    refuse("it has a handler already");
  }
  return *this;
}

server::server(const server_threads& threads, const address_list& addresses, const service& methods,
               const server_options& options)
    : server_base(threads) {
  start(addresses, methods, options);
}

server::server(const executor_argument& executor, const address_list& addresses,
               const service& methods, const server_options& options)
    : server_base(executor.get()) {
  start(addresses, methods, options);
}

void server::start(const address_list& addresses, const service& methods,
                   const server_options& options) {
  check_server_options(options);
  static_cast<void>(channel(io_.executor, detail::calls::for_calls(options.rdma)));  // Validates.
  state_ = std::make_shared<detail::calls::server_state>(methods, options, !threads_);
  serve(addresses,
        {.make_listener = detail::make_rdma_listener<channel::acceptor>,
         .takes_tcp = true,
         .listening = options.listening,
         .max_connections = options.max_connections,
         .admit = [admit = options.admit](
                      detail::arrival& client) { return !admit || admit(detail::peer_of(client)); },
         .open =
             [state = state_, shared = io_.executor](
                 const detail::server_core& owner, const executor_type& executor,
                 detail::arrival client, const detail::connection_label& label) {
               return detail::calls::open_client(owner, state,
                                                 state->needs_strands ? shared : executor, executor,
                                                 std::move(client), label);
             },
         .on_failure = options.on_failure});
}

server_counters server::counters() const {
  server_counters now{server_base::counters()};
  state_->methods.add_to(now);
  return now;
}

}  // namespace rdmasio::rpc
