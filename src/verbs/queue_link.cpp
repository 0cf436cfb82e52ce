#include "verbs/queue_link.hpp"

#include "core/credentials.hpp"

namespace rdmasio::detail {

namespace {

bool has_stopped(ibv_qp& qp) {
  ibv_qp_attr now{};
  ibv_qp_init_attr creation{};
  return ibv_query_qp(&qp, &now, IBV_QP_STATE, &creation) == 0 && now.qp_state > IBV_QPS_RTS;
}

}  // namespace

diagnostics explain_refused_post(int status, std::string_view step, const ibv_qp& qp) {
  diagnostics cause{status != 0 ? system_error_from(status) : error::device_failure,
                    std::string(step)};
  if (cause.code == asio::error::access_denied && refuses_this_thread(qp.context->cmd_fd)) {
    cause =
        explain_credentials(std::string(step), "the kernel takes no more posts to this queue pair");
  }
  cause.device = ibv_get_device_name(qp.context->device);
  return cause;
}

void queue_link::report_refused_post(int status, std::string_view step) const {
  diagnostics cause = explain_refused_post(status, step, *qp);
  // On a QP in the error state, some providers refuse a post that others would flush, so the errno
  // says nothing about the cause. Soft-iWARP's `ENOTCONN` can come before the new state shows.
  if (cause.code == boost::asio::error::not_connected || has_stopped(*qp)) {
    completions->events().read();  // An asynchronous event may give the cause.
    cause.code = code_for_flush();
    cause.detail = words_for_flush();
  }
  observer.on_fault(cause);
}

void queue_link::require_writable(std::span<const memory_slice> slices,
                                  std::string_view step) const {
  for (const memory_slice& slice : slices) {
    if (slice.size() != 0 && !internals::region_of(slice)->is_writable) {
      fail(error::invalid_option, step, device_name(), "the memory is read-only");
    }
  }
}

void queue_link::refuse_foreign(const memory_slice& slice, std::string_view step) const {
  const device_state& other = *internals::region_of(slice)->domain->device();
  fail(error::foreign_buffer, step, device_name(),
       &other == domain->device().get() ? "it is registered in another domain of this device"
                                        : "it is registered with " + other.name());
}

void queue_link::refuse_excess(std::size_t slices, std::uint32_t most_slices, std::size_t bytes,
                               std::string_view step) const {
  if (slices > most_slices) {
    fail(error::too_many_slices, step, device_name(),
         fmt::format("{} slices; the limit is {}", slices, most_slices));
  }
  fail(error::exceeds_device_limit, step, device_name(),
       fmt::format("{} bytes; one transfer holds {}", bytes, limits.max_message_size));
}

}  // namespace rdmasio::detail
