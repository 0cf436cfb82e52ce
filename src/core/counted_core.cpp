#include "core/counted_core.hpp"

namespace rdmasio::detail {

void report_failed_connect(io_engine& engine, std::string_view peer,
                           const diagnostics& cause) noexcept {
  engine.sockets().count_failure(cause.code);
  log(engine, events::handshake_failed, field("peer", peer), cause);
}

void report_connection_end(io_engine& engine, const connection_label& label, socket_totals* account,
                           const diagnostics& cause, const error_code& loss,
                           const counters& traffic) noexcept {
  if (loss) {
    engine.sockets().count_failure(loss);
    if (account != nullptr) {
      count_failure(account->failures, loss);
    }
  }
  log(engine, loss ? events::connection_lost : events::closed, label,
      field("sent", traffic.bytes_sent), field("received", traffic.bytes_received),
      field("cause", loss ? loss : cause.code), field("message", cause));
}

}  // namespace rdmasio::detail
