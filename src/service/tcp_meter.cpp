#include "service/tcp_meter.hpp"

#include <utility>

namespace rdmasio::detail {

tcp_meter::tcp_meter(io_engine& engine, const std::array<tcp_direction, 2>* directions,
                     const endpoint& local, const endpoint& peer)
    : counted_core(engine),
      directions_(*directions),
      label_{next_connection_number(), {scheme::tcp, peer}} {
  log(engine, events::connected, label_, field("local", full_address{scheme::tcp, local}));
}

counters tcp_meter::traffic() const noexcept {
  return {.bytes_sent = directions_[1].bytes, .bytes_received = directions_[0].bytes};
}

void tcp_meter::add_to(socket_totals& sum) const noexcept {
  sum.tcp.open += is_open_ && !was_reset() ? 1U : 0U;
  ++sum.tcp.established;
  sum.tcp.traffic += traffic();
}

void tcp_meter::end(const error_code& fault, const error_code& otherwise) noexcept {
  if (std::exchange(is_open_, false)) {
    const error_code loss = was_reset() ? asio::error::connection_reset : fault;
    report_end({loss ? loss : otherwise}, loss, traffic());
  }
}

bool tcp_meter::leave_end_to_close() noexcept {
  if (was_reset()) {
    end({}, {});
  }
  return std::exchange(is_open_, false);
}

}  // namespace rdmasio::detail
