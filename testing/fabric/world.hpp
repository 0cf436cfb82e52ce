// All the state of the fabric, under one lock.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fabric/cm.hpp"
#include "fabric/fabric.hpp"

namespace rdmasio::fabric {

/// Owns the live objects of one kind, which the program knows by their `Handle` base.
template <class Object, class Handle>
class registry {
 public:
  explicit registry(const char* noun) : noun_(noun) {}

  Object& add() {
    auto object = std::make_unique<Object>();
    Object& result = *object;
    live_.emplace(&result, std::move(object));
    return result;
  }

  Object* find(const Handle* handle) const {
    const auto found = live_.find(handle);
    return found == live_.end() ? nullptr : found->second.get();
  }

  /// The memory lingers, so that a stale handle is recognised instead of naming a newer object.
  void retire(Object& object) {
    retired_.push_back(std::move(live_.extract(&object).mapped()));
    if (retired_.size() > 256) retired_.pop_front();
  }

  const char* noun() const { return noun_; }
  std::size_t size() const { return live_.size(); }
  auto begin() const { return live_.begin(); }
  auto end() const { return live_.end(); }

 private:
  const char* noun_;
  std::unordered_map<const Handle*, std::unique_ptr<Object>> live_;
  std::deque<std::unique_ptr<Object>> retired_;
};

struct world_state {
  world_state() { restore_devices(devices); }

  std::mutex mutex;
  /// Signalled by acknowledgements and by the end of a stalled connect.
  std::condition_variable changed;

  /// For the thread that lets time pass, which starts when something first waits for a time.
  std::condition_variable alarm_changed;
  time_point alarm = time_point::max();
  bool has_clock = false;

  std::deque<device> devices;
  std::map<ibv_context**, std::vector<ibv_context*>> device_lists;
  registry<protection_domain, ibv_pd> pds{"protection domain"};
  registry<memory_region, ibv_mr> mrs{"memory region"};
  registry<memory_window, ibv_mw> mws{"memory window"};
  registry<address_handle, ibv_ah> ahs{"address handle"};
  registry<completion_channel, ibv_comp_channel> completion_channels{"completion channel"};
  registry<completion_queue, ibv_cq> cqs{"completion queue"};
  registry<shared_queue, ibv_srq> srqs{"shared receive queue"};
  registry<queue_pair, ibv_qp> qps{"queue pair"};
  registry<event_channel, rdma_event_channel> event_channels{"event channel"};
  registry<cm_id, rdma_cm_id> ids{"id"};
  registry<cm_event, rdma_cm_event> fetched_events{"event"};

  /// Keys, QP numbers and memberships are never reused.
  std::uint32_t last_serial = 16;
  std::unordered_map<std::uint32_t, memory_region*> keys;
  std::uint32_t last_window = 0;
  std::unordered_map<std::uint32_t, memory_window*> window_keys;  ///< without their tags
  std::map<std::uint32_t, queue_pair*> qp_numbers;
  std::multimap<std::pair<rdma_port_space, std::uint16_t>, cm_id*> ports;
  std::uint16_t last_port = 0;
  std::vector<membership> memberships;
  /// Of every group on InfiniBand. It changes when a membership is dropped.
  std::uint16_t group_lid = 0xc001;
  std::vector<cm_id*> undelivered_requests;
  std::vector<cm_event> parked_events;
  std::size_t unacked_device_events = 0;
  std::size_t locked_memory = 0;

  std::vector<std::string> violations;
  traffic_counts traffic;
  bool data_held = false;
  bool loses_confirmations = false;
  bool drops_empty_requests = false;
  ibv_wc_status next_request_status = IBV_WC_SUCCESS;
  bool copies_pinned_pages = true;
  std::size_t unanswered_path_queries = 0;
  std::set<int> held_events;
  std::vector<host> silent_hosts;
  bool has_cut_links = false;   ///< or has had
  bool has_slow_links = false;  ///< or has had
  std::size_t blocked_calls = 0;
  std::size_t locked_memory_limit = std::numeric_limits<std::size_t>::max();
  bool is_memory_limit_stated = true;
};

/// Never destroyed, since detached threads may call in while the process exits.
world_state& world();

void violation(std::string text);
bool is_cut(const host& where);
bool is_silent(const host& where);

}  // namespace rdmasio::fabric
