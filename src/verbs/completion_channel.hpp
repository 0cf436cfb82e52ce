#pragma once

#include <memory>
#include <vector>

#include "core/descriptor_watch.hpp"
#include "core/io_engine.hpp"
#include "verbs/device_watch.hpp"

namespace rdmasio::detail {

class completion_queue;

/// The completion channel through which one device's CQs wake one engine.
class completion_channel : public std::enable_shared_from_this<completion_channel> {
 public:
  completion_channel(io_engine& engine, std::shared_ptr<device_state> device);

  std::shared_ptr<completion_queue> queue_with_room(std::uint32_t entries);

  [[nodiscard]] const std::shared_ptr<ibv_comp_channel>& native() const noexcept { return native_; }
  [[nodiscard]] device_state& device() const noexcept { return *device_; }
  [[nodiscard]] int vector() const noexcept { return vector_; }
  [[nodiscard]] device_watch& events() const noexcept { return *events_; }

  void forget(const completion_queue& queue);

 private:
  struct entry {
    completion_queue* queue;
    std::weak_ptr<completion_queue> owner;
  };

  void read();

  io_engine& engine_;
  std::shared_ptr<device_state> device_;
  std::shared_ptr<device_watch> events_;
  std::shared_ptr<ibv_comp_channel> native_;
  int vector_;
  std::vector<entry> queues_;
  unsigned single_reads_left_ = 0;
  descriptor_watch readable_;
};

}  // namespace rdmasio::detail
