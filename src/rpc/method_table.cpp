#include "rpc/method_table.hpp"

#include <utility>
#include <vector>

namespace rdmasio::detail::calls {

/// Inlined, the search takes so many registers that the caller spills its own.
[[gnu::noinline]] served_method* engine_methods::find(std::string_view name) noexcept {
  if (last_found == nullptr || last_found->name != name) {
    const auto found = by_name.find(name);
    last_found = found != by_name.end() ? &found->second : nullptr;
  }
  return last_found;
}

engine_methods& method_table::on(io_engine& engine) {
  const std::shared_ptr<io_engine> key = engine.shared_from_this();
  const std::scoped_lock lock(mutex_);
  if (!engines_.contains(key)) {
    engine_methods made;
    for (const auto& [name, method] : handlers_) {
      made.by_name.emplace(name, served_method{name, method.handler, method.request});
    }
    engines_.emplace(key, std::move(made));
  }
  return engines_.at(key);
}

void method_table::add_to(rpc::server_counters& sum) {
  for (const auto& each : handlers_) {
    sum.methods.try_emplace(each.first);
  }
  std::vector<std::pair<io_engine*, engine_methods*>> all;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [engine, methods] : engines_) {
      all.emplace_back(engine.get(), &methods);
    }
  }
  for (const auto& [engine, methods] : all) {
    if (!engine->is_abandoned()) {
      const auto held = engine->lock();
      sum.unknown_method_calls += methods->unknown_method_calls;
      for (auto& [name, method] : methods->by_name) {
        method.meter.add_to(sum.methods.find(name)->second);
      }
    }
  }
}

}  // namespace rdmasio::detail::calls
