#include <rdmasio/rpc/client.hpp>

#include "core/process_wide.hpp"
#include "rpc/client_core.hpp"

namespace rdmasio::rpc {

using detail::calls::client_core;
using detail::calls::client_socket;

client::client(const executor_argument& executor, const address_list& servers,
               const client_options& options)
    : io_(detail::bind_to_engine(executor.get())),
      core_(client_core::make(io_.executor, servers, options)) {}

client& client::operator=(client&& other) noexcept {
  client taken(std::move(other));
  std::swap(io_, taken.io_);
  std::swap(core_, taken.core_);
  return *this;
}

client::~client() {
  if (core_ && core_->is_abandoned()) {
    // Threads that this process lacks were using it.
    detail::leave_undestroyed(std::move(core_));
  } else if (core_) {
    core_->close();
  }
}

void client::start_call(detail::operation& op, const detail::calls::call_arguments& arguments) {
  core_->start(op, arguments);
}

void client::start_connect(detail::operation& op) { core_->start_connect(op); }

std::optional<address_list::entry> client::current_server() const {
  return core_->ask_socket<std::optional<address_list::entry>>(&client_socket::address);
}

protection_domain client::domain() const {
  return core_->ask_socket<protection_domain>(&client_socket::domain);
}

}  // namespace rdmasio::rpc
