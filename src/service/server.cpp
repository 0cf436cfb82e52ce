#include <rdmasio/server.hpp>

#include "core/process_wide.hpp"
#include "service/address_use.hpp"
#include "service/failure_report.hpp"
#include "service/served_socket.hpp"
#include "service/server_core.hpp"
#include "service/thread_group.hpp"
#include "verbs/internals.hpp"

namespace rdmasio {
namespace detail {
namespace {

template <class Socket>
std::function<bool(arrival&)> admission_by(const server_options<Socket>& options) {
  return [admit = options.admit](arrival& client) {
    if constexpr (takes_tcp<Socket>) {
      return !admit || admit(peer_of(client));
    } else {
      auto& request = std::get<connection_request>(client);
      return !admit || (admit(request) && static_cast<bool>(request));
    }
  };
}

template <class Socket>
server_plan plan_for(typename server<Socket>::handler_type handler,
                     const server_options<Socket>& options) {
  if (!handler || options.max_connections == 0) {
    fail(error::invalid_option, "make a server", {},
         handler ? "max_connections must be at least 1" : "the handler is empty");
  }
  using over_rdma = std::conditional_t<takes_tcp<Socket>, stream, Socket>;
  return {.make_listener = make_rdma_listener<typename over_rdma::acceptor>,
          .takes_tcp = takes_tcp<Socket>,
          .listening = options.listening,
          .max_connections = options.max_connections,
          .admit = admission_by(options),
          .open =
              [serve = std::move(handler), chosen = options.socket](
                  const detail::server_core& /*owner*/, const asio::any_io_executor& executor,
                  arrival client, const detail::connection_label& /*label*/) {
                return std::make_unique<served<Socket>>(
                    open_socket<Socket>(executor, std::move(client), chosen), serve);
              },
          .on_failure = options.on_failure};
}

}  // namespace
}  // namespace detail

server_base::server_base(const server_threads& threads)
    : threads_(std::make_unique<detail::thread_group>(threads)),
      io_(detail::bind_to_engine(threads_->executors().front())) {}

server_base::server_base(const executor_type& executor) : io_(detail::bind_to_engine(executor)) {}

server_base::~server_base() {
  if (!core_) {
    return;
  }
  if (threads_ && threads_->is_inherited()) {
    // Threads that this process lacks were using them.
    detail::leave_undestroyed(std::pair(std::move(core_), std::move(threads_)));
    return;
  }
  core_->stop({});
  if (threads_) {
    core_->wait();
    threads_->join();
  }
}

void server_base::serve(const address_list& addresses, detail::server_plan&& plan) {
  detail::check_addresses(addresses, detail::purpose::listen, plan.takes_tcp);
  core_ = std::make_shared<detail::server_core>(
      threads_ ? threads_->executors() : std::vector{io_.executor}, !threads_, addresses,
      std::move(plan));
  if (threads_) {
    threads_->start([core = core_.get()](const std::exception_ptr& thrown) {
      core->report(detail::events::handler_failed,
                   detail::describe_exception(thrown, "run a server's thread"));
    });
  }
  core_->start();
}

void server_base::stop(std::chrono::milliseconds grace) {
  if (!threads_ || !threads_->is_inherited()) {
    core_->stop(grace);
  }
}

bool server_base::is_stopping() const noexcept { return core_->is_stopping(); }

void server_base::start_wait(detail::operation& op) { core_->wait(op); }

void server_base::wait() {
  if (threads_ && threads_->is_inherited()) {
    throw diagnosed_error(detail::explain_inheritance("wait for a server's threads"));
  }
  core_->wait();
}

address_list server_base::local_addresses() const { return core_->listeners().local_addresses(); }

std::vector<diagnostics> server_base::passed_over() const {
  return core_->listeners().passed_over();
}

server_counters server_base::counters() const { return core_->counters(); }

template <detail::service_socket Socket>
server<Socket>::server(const server_threads& threads, const address_list& addresses,
                       handler_type handler, const options_type& options)
    : server_base(threads) {
  start(addresses, std::move(handler), options);
}

template <detail::service_socket Socket>
server<Socket>::server(const executor_argument& executor, const address_list& addresses,
                       handler_type handler, const options_type& options)
    : server_base(executor.get()) {
  start(addresses, std::move(handler), options);
}

template <detail::service_socket Socket>
void server<Socket>::start(const address_list& addresses, handler_type handler,
                           const options_type& options) {
  static_cast<void>(Socket(io_.executor, options.socket));  // Validates the options now.
  serve(addresses, detail::plan_for<Socket>(std::move(handler), options));
}

template class server<stream>;
template class server<channel>;
template class server<connection>;
template class server<any_stream>;

}  // namespace rdmasio
