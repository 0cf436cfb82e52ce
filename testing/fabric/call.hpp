// What every entry point does first: run hooks, take the lock, count, and perhaps fail.
#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>

#include "fabric/call_depth.hpp"
#include "fabric/world.hpp"

namespace rdmasio::fabric {

inline constexpr auto fallible_calls = std::to_array<std::string_view>({"getifaddrs",
                                                                        "ibv_alloc_mw",
                                                                        "ibv_alloc_pd",
                                                                        "ibv_attach_mcast",
                                                                        "ibv_create_ah",
                                                                        "ibv_create_ah_from_wc",
                                                                        "ibv_create_comp_channel",
                                                                        "ibv_create_cq",
                                                                        "ibv_create_qp",
                                                                        "ibv_create_srq",
                                                                        "ibv_get_async_event",
                                                                        "ibv_get_cq_event",
                                                                        "ibv_init_ah_from_wc",
                                                                        "ibv_modify_qp",
                                                                        "ibv_open_device",
                                                                        "ibv_poll_cq",
                                                                        "ibv_post_recv",
                                                                        "ibv_post_send",
                                                                        "ibv_post_srq_recv",
                                                                        "ibv_query_device",
                                                                        "ibv_query_ece",
                                                                        "ibv_query_gid",
                                                                        "ibv_query_port",
                                                                        "ibv_query_qp",
                                                                        "ibv_reg_dmabuf_mr",
                                                                        "ibv_reg_mr",
                                                                        "ibv_req_notify_cq",
                                                                        "ibv_set_ece",
                                                                        "rdma_accept",
                                                                        "rdma_bind_addr",
                                                                        "rdma_connect",
                                                                        "rdma_create_event_channel",
                                                                        "rdma_create_id",
                                                                        "rdma_create_qp",
                                                                        "rdma_create_qp_ex",
                                                                        "rdma_disconnect",
                                                                        "rdma_establish",
                                                                        "rdma_get_cm_event",
                                                                        "rdma_get_devices",
                                                                        "rdma_get_remote_ece",
                                                                        "rdma_init_qp_attr",
                                                                        "rdma_join_multicast_ex",
                                                                        "rdma_listen",
                                                                        "rdma_migrate_id",
                                                                        "rdma_notify",
                                                                        "rdma_reject",
                                                                        "rdma_reject_ece",
                                                                        "rdma_resolve_addr",
                                                                        "rdma_resolve_route",
                                                                        "rdma_set_local_ece",
                                                                        "rdma_set_option"});

inline constexpr auto releasing_calls = std::to_array<std::string_view>(
    {"freeifaddrs", "ibv_ack_async_event", "ibv_ack_cq_events", "ibv_dealloc_mw", "ibv_dealloc_pd",
     "ibv_dereg_mr", "ibv_destroy_ah", "ibv_destroy_comp_channel", "ibv_destroy_cq",
     "ibv_destroy_qp", "ibv_destroy_srq", "ibv_detach_mcast", "rdma_ack_cm_event",
     "rdma_destroy_event_channel", "rdma_destroy_id", "rdma_destroy_qp", "rdma_free_devices",
     "rdma_leave_multicast"});

/// The name's position among the fallible calls followed by the releasing ones.
constexpr std::size_t call_index(std::string_view name) {
  for (std::size_t i = 0; i < fallible_calls.size(); ++i) {
    if (fallible_calls[i] == name) return i;
  }
  for (std::size_t i = 0; i < releasing_calls.size(); ++i) {
    if (releasing_calls[i] == name) return fallible_calls.size() + i;
  }
  throw std::invalid_argument("the fabric does not count " + std::string(name));
}

/// Looked up while compiling, so that a misspelt name is an error and a call costs no search.
struct call_name {
  consteval call_name(const char* name) : text(name), index(call_index(name)) {}

  const char* text;
  std::size_t index;
};

class call {
 public:
  explicit call(call_name name);

  /// The errno that a test wants this call to fail with, or 0.
  int fault() const { return fault_; }
  void violate(const std::string& what) const;
  /// Records a violation if this is the loop's thread, and says whether it is.
  bool may_block(const char* reason) const;

  template <class Object, class Handle>
  Object* find(const registry<Object, Handle>& table, const Handle* handle) const {
    Object* object = table.find(handle);
    if (!object) violate(std::string("use of a destroyed or unknown ") + table.noun());
    return object;
  }
  device* find(const ibv_context* context) const;

  /// The real call would wait for ever; another thread gets a moment to acknowledge.
  template <class Done>
  void await_acks(Done done) {
    if (!world().changed.wait_for(lock_, std::chrono::milliseconds(500), done)) {
      violate("would wait for ever for an unacknowledged event");
    }
  }
  /// Waits, unlocked, for `fd` to be readable. Gives 0, or EAGAIN under O_NONBLOCK, or EINTR.
  int await_readable(int fd);

  std::unique_lock<std::mutex>& lock() { return lock_; }

 private:
  call_depth depth_;
  const char* name_;
  std::unique_lock<std::mutex> lock_;
  int fault_ = 0;
};

/// Ends faults and hooks, zeroes the counts and unmarks all threads. Needs the lock held.
void reset_calls();

// The three conventions for reporting an errno.

inline int minus_one_if(int error) {
  if (error == 0) return 0;
  if (error != errno_untouched) errno = error;
  return -1;
}

inline int errno_value(int error) {
  if (error != 0) errno = error;
  return error;
}

inline std::nullptr_t null_with(int error) {
  if (error != errno_untouched) errno = error;
  return nullptr;
}

}  // namespace rdmasio::fabric
