#include <netdb.h>

#include <algorithm>
#include <memory>
#include <rdmasio/resolver.hpp>

#include "core/address_text.hpp"
#include "core/blocking_call.hpp"
#include "core/core.hpp"

namespace rdmasio {
namespace detail {
namespace {

using results_type = resolver::results_type;
using resolve_operation = operation_for<results_type>;

error_code code_for_lookup(int status) {
  switch (status) {
    case EAI_AGAIN:
      return asio::error::host_not_found_try_again;
    case EAI_SERVICE:
      return asio::error::service_not_found;
    case EAI_FAIL:
      return asio::error::no_recovery;
    case EAI_MEMORY:
      return asio::error::no_memory;
    case EAI_SYSTEM:
      return system_error_from(-1);
    default:
      return asio::error::host_not_found;
  }
}

/// Not `rdma_getaddrinfo`, which keeps only the first answer.
results_type look_up(const std::string& host, const std::string& service) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_PASSIVE;
  addrinfo* first = nullptr;
  const int status =
      getaddrinfo(host.empty() ? nullptr : host.c_str(), service.c_str(), &hints, &first);
  if (status != 0) {
    const error_code cause = code_for_lookup(status);
    fail(cause, fmt::format(R"(look up "{}", service "{}")", host, service));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> answers(first, freeaddrinfo);
  results_type found;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    if (const auto where = endpoint::from_native(*each->ai_addr);
        std::ranges::find(found, where) == found.end()) {
      found.push_back(where);
    }
  }
  return found;
}

class resolver_core final : public core {
 public:
  using core::core;

  void resolve(resolve_operation& op, const std::string& host, const std::string& service) {
    if ((host + service).find('\0') != std::string::npos) {
      fail(error::malformed_address, "look up a name", {}, "it contains a null character");
    }
    // The C library would cut a port above 65535 down to 16 bits.
    if (service.find_first_not_of("+- 0123456789") == std::string::npos) {
      parse_port(service, host + ":" + service);
    }
    auto added = std::make_unique<lookup>();
    const auto found = std::make_shared<results_type>();
    added->op = &op;
    added->call.start(
        engine(), "look up " + host, [=] { *found = look_up(host, service); },
        [this, &op, found](const diagnostics& outcome) {
          op.results = {std::move(*found)};
          if (outcome.code) {
            record(outcome);
          }
          finish(op, outcome.code);
        });
    lookups_.push(*added.release());
  }

  void cancel(operation& op, asio::cancellation_type /*type*/) override {
    finish(op, asio::error::operation_aborted);
  }

  [[nodiscard]] diagnostics explain_wait(const operation& /*op*/) const override {
    return {.step = "look up a name", .detail = "the name service"};
  }

  void close() override {
    while (!lookups_.empty()) {
      finish(*lookups_.front().op, asio::error::operation_aborted);
    }
  }

 private:
  struct lookup : wait_hook {
    operation* op = nullptr;
    blocking_call call;
  };

  void finish(operation& op, const error_code& outcome) {
    const std::unique_ptr<lookup> done(lookups_.find(op));
    lookups_.erase(*done);
    engine().complete(op, outcome);
  }

  operation_queue<lookup> lookups_;  // Owns its entries.
};

}  // namespace
}  // namespace detail

void resolver::start(detail::resolve_operation& op, const std::string& host,
                     const std::string& service) {
  auto& self = detail::core_of<detail::resolver_core>(core_, io_);
  self.start(op, [&] { self.resolve(op, host, service); });
}

void resolver::start(detail::resolve_operation& op, const std::string& address) {
  auto& self = detail::core_of<detail::resolver_core>(core_, io_);
  self.start(op, [&] {
    if (!detail::is_infiniband_text(address)) {
      const auto [host, service] = detail::split_address(address);
      self.resolve(op, std::string(host), std::string(service));
    } else {
      op.results = {{make_endpoint(address)}};
      self.engine().complete(op);
    }
  });
}

void resolver::cancel() {
  if (core_) {
    core_->locked([this] { core_->close(); });
  }
}

diagnostics resolver::diagnostics() const {
  return core_ ? core_->locked([this] { return core_->last_failure(); }) : rdmasio::diagnostics();
}

}  // namespace rdmasio
