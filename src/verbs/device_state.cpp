#include "verbs/device_state.hpp"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <random>
#include <utility>

#include "core/credentials.hpp"
#include "verbs/device_watch.hpp"
#include "verbs/domain_state.hpp"

namespace rdmasio::detail {
namespace {

transport transport_of(const ibv_context& context, const ibv_port_attr& port) {
  switch (context.device->transport_type) {
    case IBV_TRANSPORT_IB:
      return port.link_layer == IBV_LINK_LAYER_ETHERNET ? transport::roce : transport::infiniband;
    case IBV_TRANSPORT_IWARP:
      return transport::iwarp;
    default:
      return transport::unknown;
  }
}

}  // namespace

revocable::revocable(std::shared_ptr<device_state> owner, std::shared_ptr<void> object)
    : device_(std::move(owner)) {
  const std::scoped_lock lock(device_->mutex_);
  if (device_->open_) {
    object_ = std::move(object);
  }
  device_->objects_.push_back(*this);
}

revocable::~revocable() {
  const std::scoped_lock lock(device_->mutex_);
  device_->objects_.erase(device_->objects_.iterator_to(*this));
}

std::shared_ptr<void> revocable::get() const {
  const std::scoped_lock lock(device_->mutex_);
  return object_;
}

device_state::device_state(ibv_context* of_cm, device_list list, bool opens_anew)
    : name_(ibv_get_device_name(of_cm->device)),
      next_vector_(std::random_device()()),
      open_(std::make_shared<open_context>(open_context{of_cm, of_cm, std::move(list), {}})) {
  if (opens_anew) {
    open_->reopened =
        own<ibv_close_device>(check(ibv_open_device(of_cm->device), "open the device", name_));
    open_->context = open_->reopened.get();
  }
  ibv_context* const context = open_->context;
  const device_description description = describe_device(*context);
  attributes_ = description.attributes.orig_attr;
  traits_ = traits_for(description);
  for (unsigned number = 1; number <= attributes_.phys_port_cnt; ++number) {
    ibv_port_attr found{};
    check(ibv_query_port(context, static_cast<std::uint8_t>(number), &found), "query a port",
          name_);
    // No transport carries more than 2 GiB, whatever a driver reports.
    constexpr std::size_t most = std::size_t{1} << 31U;
    ports_.push_back(
        {transport_of(*context, found),
         found.max_msg_sz == 0 ? most : std::min<std::size_t>(found.max_msg_sz, most)});
  }
}

const device_state::port& device_state::port_at(std::uint8_t number) const {
  if (number == 0 || number > ports_.size()) {
    fail(error::invalid_option, "look up a port", name_,
         fmt::format("asked for port {}; the device has ports 1 to {}", number, ports_.size()));
  }
  return ports_[number - 1U];
}

capabilities device_state::capabilities_of(std::uint8_t port_number) const {
  const port& where = port_at(port_number);
  return {.atomics = traits_.atomics,
          .immediate_data = traits_.immediate_sends && traits_.immediate_writes,
          .reads = attributes_.max_qp_init_rd_atom > 0,
          .datagrams = traits_.datagrams,
          .memory_windows = traits_.memory_windows,
          .shared_receive_queues = traits_.shared_receive_queues,
          .on_demand_paging = traits_.on_demand_paging,
          // One send slot is kept for the zero-length write that ends a connection.
          .max_queue_depth = static_cast<std::uint32_t>(
              std::min(attributes_.max_qp_wr - 1, (attributes_.max_cqe - 1) / 2)),
          .max_slices = traits_.max_slices,
          .max_read_slices = traits_.max_read_slices,
          .max_message_size = where.max_message_size,
          .immediate_writes = traits_.immediate_writes,
          .multicast = traits_.multicast};
}

ibv_mtu device_state::active_mtu(std::uint8_t port_number) const {
  ibv_port_attr found{};
  check(ibv_query_port(context().get(), port_number, &found), "query a port", name_);
  return found.active_mtu;
}

ibv_mtu device_state::recent_mtu(std::uint8_t port_number, ibv_mtu needed) {
  const auto now = std::chrono::steady_clock::now();
  {
    const std::scoped_lock lock(mutex_);
    if (const mtu_reading& last = recent_mtus_[port_number];
        now < last.expires && needed <= last.mtu) {
      return last.mtu;
    }
  }
  const ibv_mtu mtu = active_mtu(port_number);
  const std::scoped_lock lock(mutex_);
  recent_mtus_[port_number] = {mtu, now + std::chrono::seconds(1)};
  return mtu;
}

std::optional<std::uint32_t> device_state::known_inline_size(const queue_shape& shape) const {
  const std::scoped_lock lock(mutex_);
  const auto found = inline_sizes_.find(shape);
  return found != inline_sizes_.end() ? std::optional(found->second) : std::nullopt;
}

void device_state::remember_inline_size(const queue_shape& shape, std::uint32_t size) {
  const std::scoped_lock lock(mutex_);
  inline_sizes_[shape] = size;
}

int device_state::next_completion_vector() {
  const auto vectors = static_cast<unsigned>(std::max(context()->num_comp_vectors, 1));
  return static_cast<int>(next_vector_++ % vectors);
}

std::shared_ptr<device_state> device_state::opened_anew() const {
  std::unique_lock lock(mutex_);
  if (!open_) {
    fail(error::device_removed, "open the device", name_);
  }
  const open_context known = *open_;
  lock.unlock();
  return std::make_shared<device_state>(known.of_cm, known.list, true);
}

bool device_state::refuses_this_thread() const {
  const std::scoped_lock lock(mutex_);
  return traits_.posts_by_write && open_ && detail::refuses_this_thread(open_->context->cmd_fd);
}

bool device_state::is_known_as(const ibv_context* context) const {
  const std::scoped_lock lock(mutex_);
  return open_ && (open_->of_cm == context || open_->context == context);
}

void device_state::refuse_if_inherited(std::string_view step) const {
  if (is_inherited()) {
    diagnostics cause = explain_inheritance(std::string(step));
    cause.device = name_;
    throw diagnosed_error(std::move(cause));
  }
}

void device_state::disable_in_child() noexcept {
  // A thread that the child lacks may have held them.
  std::construct_at(&mutex_);
  std::construct_at(&shared_objects_mutex_);
  if (!open_) {
    return;
  }
  const auto refuse = [](auto* /*queue*/, auto* first, auto** refused) {
    *refused = first;
    return EPERM;
  };
  ibv_context_ops& calls = open_->context->ops;
  calls.post_send = refuse;
  calls.post_recv = refuse;
  calls.post_srq_recv = refuse;
  calls.poll_cq = [](ibv_cq* /*queue*/, int /*most*/, ibv_wc* /*found*/) { return 0; };
  calls.req_notify_cq = [](ibv_cq* /*queue*/, int /*solicited*/) { return 0; };
}

std::shared_ptr<ibv_context> device_state::context() const {
  refuse_if_inherited("use the device");
  const std::scoped_lock lock(mutex_);
  if (!open_) {
    fail(error::device_removed, "use the device", name_);
  }
  return {open_, open_->context};
}

ibv_context* device_state::context_or_null() const {
  const std::scoped_lock lock(mutex_);
  return open_ ? open_->context : nullptr;
}

std::shared_ptr<domain_state> device_state::default_domain() {
  refuse_if_inherited("use the device");
  const std::scoped_lock lock(shared_objects_mutex_);
  std::shared_ptr<domain_state> domain = default_domain_.lock();
  if (!domain) {
    domain = std::make_shared<domain_state>(shared_from_this());
    default_domain_ = domain;
  }
  return domain;
}

/// Soft-iWARP's provider mistakes the mmap offset 0x90000 for a failure, so it cannot create the
/// queue that the kernel maps there, nor any later queue. An unused CQ of 1 MiB, created first,
/// covers that offset.
std::shared_ptr<void> device_state::mapping_guard() {
  if (!traits_.needs_mapping_guard) {
    return nullptr;
  }
  const std::scoped_lock lock(shared_objects_mutex_);
  std::shared_ptr<void> guard = mapping_guard_.lock();
  if (!guard) {
    constexpr int entries = 32768;
    const std::shared_ptr<ibv_context> parent = context();
    ibv_cq* const unused =
        ibv_create_cq(parent.get(), std::min(entries, attributes_.max_cqe), nullptr, nullptr, 0);
    mapping_guard_ = guard =
        own<ibv_destroy_cq>(check(unused, "create a completion queue", name_), parent);
  }
  return guard;
}

void device_state::keep_open_through(device_list list) {
  const std::scoped_lock lock(mutex_);
  if (open_) {
    open_->list.swap(list);
  }
}

void device_state::mark_removed() {
  std::vector<std::shared_ptr<void>> released;
  const std::scoped_lock lock(mutex_);
  if (!open_) {
    return;
  }
  released.push_back(std::exchange(open_, nullptr));
  for (revocable& each : objects_) {
    released.push_back(std::exchange(each.object_, nullptr));
  }
  for (device_watch* watch : watches_) {
    watch->post({.what = device_notice::kind::removed});
  }
}

}  // namespace rdmasio::detail
