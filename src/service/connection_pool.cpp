#include <rdmasio/connection_pool.hpp>

#include "service/address_use.hpp"
#include "service/pooled_socket.hpp"

namespace rdmasio {
namespace detail {

loan& loan::operator=(loan&& other) noexcept {
  if (this != &other) {
    discard();
    pool_ = std::move(other.pool_);
    held_ = std::move(other.held_);
  }
  return *this;
}

void loan::give_back() {
  if (std::shared_ptr<pooled> returned = std::exchange(held_, nullptr)) {
    if (const auto pool = pool_.lock()) {
      pool->take_back(std::move(returned));
    } else {
      returned->close();
    }
  }
}

void loan::discard() noexcept {
  if (const std::shared_ptr<pooled> doomed = std::exchange(held_, nullptr)) {
    if (const auto pool = pool_.lock()) {
      pool->discard(*doomed);
    } else {
      attempt([&] { doomed->abort(); });
    }
  }
}

void* loan::socket() const {
  if (!held_) {
    fail(error::wrong_state, "use a lease", {}, "it is empty: given back, discarded or moved from");
  }
  return held_->socket();
}

}  // namespace detail

connection_pool_base::~connection_pool_base() {
  if (core_) {
    detail::attempt([this] { close(); });
  }
}

void connection_pool_base::close() { core_->close(); }

connection_pool_counters connection_pool_base::counters() const { return core_->counters(); }

diagnostics connection_pool_base::diagnostics() const { return core_->last_failure(); }

rejection connection_pool_base::rejection() const { return core_->last_refusal(); }

void connection_pool_base::start_checkout(detail::operation& op, detail::loan& result) {
  if (!core_->checkout(op, result)) {
    detail::complete_at_once(io_, op, {error::wrong_state});
  }
}

template <detail::service_socket Socket>
connection_pool<Socket>::connection_pool(const executor_argument& executor,
                                         const address_list& servers, const options_type& options)
    : connection_pool_base(executor.get()) {
  detail::check_addresses(servers, detail::purpose::connect, detail::takes_tcp<Socket>);
  const auto shared = std::make_shared<options_type>(options);
  if constexpr (detail::takes_tcp<Socket>) {
    shared->socket.connect_timeout = options.limits.connect_timeout;
  }
  static_cast<void>(Socket(io_.executor, shared->socket));  // Validates the options now.
  core_ = std::make_shared<detail::connection_pool_core>(
      io_.executor, servers, options.limits, [on = io_.executor, shared] {
        return std::make_shared<detail::pooled_socket<Socket>>(on, shared);
      });
  core_->maintain();
}

template class connection_pool<stream>;
template class connection_pool<channel>;
template class connection_pool<connection>;
template class connection_pool<any_stream>;

}  // namespace rdmasio
