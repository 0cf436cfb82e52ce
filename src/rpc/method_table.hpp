#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <rdmasio/rpc/service.hpp>
#include <string_view>
#include <type_traits>

#include "core/io_engine.hpp"
#include "rpc/method_meter.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail::calls {

using handler_map =
    std::remove_reference_t<decltype(internals::state_of(std::declval<rpc::service&>()))>;

struct served_method {
  std::string_view name;
  const rpc::service::handler_type& handler;
  rpc::fetch request;
  method_meter meter{};
};

/// A service's methods on one engine, whose lock guards their meters.
struct engine_methods {
  /// Null if there is none.
  [[nodiscard]] served_method* find(std::string_view name) noexcept;

  std::map<std::string_view, served_method> by_name;
  served_method* last_found = nullptr;
  std::uint64_t unknown_method_calls = 0;
};

/// A server's copy of its service, with meters for each engine that it runs on. It is thread-safe.
class method_table {
 public:
  explicit method_table(const rpc::service& service) : handlers_(internals::state_of(service)) {}

  /// Made on first use. The caller may hold the engine's lock.
  engine_methods& on(io_engine& engine);

  /// Takes the engines' locks, one at a time.
  void add_to(rpc::server_counters& sum);

 private:
  const handler_map handlers_;
  std::mutex mutex_;
  std::map<std::shared_ptr<io_engine>, engine_methods> engines_;
};

}  // namespace rdmasio::detail::calls
