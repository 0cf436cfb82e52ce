#include <sys/resource.h>

#include "addresses.hpp"
#include "background_notes.hpp"
#include "client_count.hpp"
#include "commands.hpp"
#include "socket_end.hpp"

namespace rdmasio::command {
namespace {

/// The soft limit is often 1024, for the sake of programs that use `select`.
void raise_descriptor_limit() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

class proxy {
 public:
  explicit proxy(const proxy_settings& wanted)
      : wanted_(wanted),
        from_(parse_addresses(wanted.from, purpose::listen)),
        to_(parse_addresses(wanted.to, purpose::connect)),
        options_(options_for(wanted.relay, wanted.close_timeout)) {}

  task accept_clients() {
    const auto executor = co_await asio::this_coro::executor;
    any_stream::acceptor acceptor = listen(executor, from_, options_);
    configure(executor, {.logger = warning_logger()});
    for (;;) {
      auto [failure, accepted] = co_await acceptor.async_accept(with_code);
      check(failure, acceptor, "accept a client");
      auto client = std::make_unique<socket_end>(std::move(accepted));
      const std::string name = client->name();
      if (places_.is_full(wanted_.max_connections)) {
        note("refused {}: --max-connections is {}", name, wanted_.max_connections);
      } else {
        spawn(executor, serve(std::move(client), places_.take()), name);
      }
    }
  }

 private:
  task serve(std::unique_ptr<socket_end> client, client_count::place /*held*/) {
    any_stream connected = co_await connect(to_, options_);
    note_detour(connected.passed_over());
    socket_end server(std::move(connected));
    if (wanted_.relay.verbose) note("{}: connected to {}", client->name(), server.name());
    co_await relay(*client, server, wanted_.close_timeout);
    if (wanted_.relay.verbose) note("{}: closed after {}", client->name(), server.traffic());
  }

  /// Only when it changes, or there would be a line for each client.
  void note_detour(const std::vector<diagnostics>& passed_over) {
    if (std::exchange(last_passed_over_, passed_over.size()) == passed_over.size()) return;
    for (const diagnostics& each : passed_over) note("passed over: {}", each.message());
    if (passed_over.empty()) note("{} works again", to_[0].to_string());
  }

  const proxy_settings& wanted_;
  address_list from_;
  address_list to_;
  any_stream_options options_;
  client_count places_;
  std::size_t last_passed_over_ = 0;
};

}  // namespace

int execute(const proxy_settings& wanted) {
  proxy service(wanted);
  raise_descriptor_limit();
  const background_notes notes;
  run(service.accept_clients()).throw_failure();
  return 0;
}

}  // namespace rdmasio::command
