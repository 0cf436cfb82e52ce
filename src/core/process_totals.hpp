#pragma once

#include "core/socket_totals.hpp"

namespace rdmasio::detail {

class io_engine;

/// Makes an engine's sockets a part of the process's totals, also after the engine has gone.
/// The list is its own, because an engine must leave it in the step that keeps its totals.
class process_share : public tagged_hook<process_share> {
 public:
  explicit process_share(io_engine& engine);
  process_share(const process_share&) = delete;
  process_share& operator=(const process_share&) = delete;
  ~process_share();

  /// Takes the engines' locks, one at a time.
  static socket_totals sum_of_all();

 private:
  io_engine& engine_;
};

}  // namespace rdmasio::detail
