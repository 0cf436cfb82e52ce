#include "core/stop_flag.hpp"

namespace rdmasio::detail {

#if RDMASIO_KNOWS_ASIO_INTERNALS

using asio_scheduler = boost::asio::detail::scheduler;

// NOLINTNEXTLINE(misc-use-internal-linkage): the friend below defines it.
const bool& stopped_member_of(const asio_scheduler& scheduler);

/// An explicit instantiation may name a private member.
template <bool asio_scheduler::* Member>
struct stopped_member {
  friend const bool& stopped_member_of(const asio_scheduler& scheduler) {
    return scheduler.*Member;
  }
};
template struct stopped_member<&asio_scheduler::stopped_>;

stop_flag::stop_flag(boost::asio::io_context& context)
    : flag_(&stopped_member_of(boost::asio::use_service<asio_scheduler>(context))) {}

#else

stop_flag::stop_flag(boost::asio::io_context& context) : context_(&context) {}

#endif

}  // namespace rdmasio::detail
