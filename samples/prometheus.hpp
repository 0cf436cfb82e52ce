// Writes the library's counters in Prometheus's text format. Copy it into your own service.
#pragma once

#include <array>
#include <charconv>
#include <map>
#include <rdmasio/rdmasio.hpp>
#include <string>
#include <string_view>

namespace sample {

class prometheus_page {
 public:
  static constexpr const char* content_type = "text/plain; version=0.0.4; charset=utf-8";

  void add(const rdmasio::process_counters& now) {
    add_connections("process", "", now);
    gauge("process_locked_memory_bytes", "Memory that is registered", "", now.locked_memory);
    if (now.locked_memory_limit) {
      gauge("process_locked_memory_limit_bytes", "RLIMIT_MEMLOCK", "", *now.locked_memory_limit);
    }
  }

  void add(std::string_view name, const rdmasio::server_counters& now) {
    const std::string of = label("server", name);
    add_connections("server", of, now);
    gauge("server_clients", "Clients that are being served", of, now.open);
    counter("server_admitted", "Clients that were admitted", of, now.admitted);
    counter("server_refused", "Clients that were refused", of, now.refused);
    counter("server_cut_off", "Clients that outlasted the grace of a stop", of, now.cut_off);
  }

  void add(std::string_view name, const rdmasio::connection_pool_counters& now) {
    const std::string of = label("pool", name);
    add_connections("pool", of, now);
    gauge("pool_idle", "Connections that are idle", of, now.idle);
    gauge("pool_leased", "Connections that are leased", of, now.leased);
    gauge("pool_waiting", "Checkouts that wait", of, now.waiting);
    counter("pool_discarded", "Leases that were not given back", of, now.discarded);
  }

  void add(std::string_view name, const rdmasio::rpc::server_counters& now) {
    add(name, static_cast<const rdmasio::server_counters&>(now));
    const std::string server = label("server", name);
    counter("rpc_unknown_method_calls", "Calls of methods that do not exist", server,
            now.unknown_method_calls);
    for (const auto& [method, calls] : now.methods) {
      const std::string of = server + label("method", method);
      counter("rpc_calls", "Calls that have arrived", of, calls.calls);
      gauge("rpc_calls_in_progress", "Calls without an answer yet", of, calls.in_progress);
      counter("rpc_request_bytes", "Bytes of requests", of, calls.request_bytes);
      counter("rpc_reply_bytes", "Bytes of replies", of, calls.reply_bytes);
      add_failures("rpc", of, calls.failures);
      add_latency(of, calls.latency);
    }
  }

  [[nodiscard]] std::string text() const {
    std::string all;
    for (const auto& each : families_) all += each.second;
    return all;
  }

 private:
  /// Labels are joined by adding them up, so each ends with a comma.
  static std::string label(std::string_view key, std::string_view value) {
    std::string text = std::string(key) + "=\"";
    for (const char each : value) {
      if (each == '\\' || each == '"' || each == '\n') text += '\\';
      text += each == '\n' ? 'n' : each;
    }
    return text + "\",";
  }

  /// Unlike a stream, this does not depend on the locale.
  static std::string number(auto value) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
  }

  static std::string line(const std::string& name, std::string_view labels, auto value) {
    const std::string in_braces =
        labels.empty() ? "" : '{' + std::string(labels.substr(0, labels.size() - 1)) + '}';
    return "rdmasio_" + name + in_braces + ' ' + number(value) + '\n';
  }

  /// The format wants all lines of one metric together.
  std::string& family(const std::string& name, const std::string& type, const std::string& help) {
    const std::string header =
        "# HELP rdmasio_" + name + ' ' + help + ".\n# TYPE rdmasio_" + name + ' ' + type + '\n';
    return families_.try_emplace(name, header).first->second;
  }

  void gauge(const std::string& name, const char* help, std::string_view of, std::uint64_t value) {
    family(name, "gauge", help) += line(name, of, value);
  }

  void counter(std::string name, const char* help, std::string_view of, std::uint64_t value) {
    name += "_total";
    family(name, "counter", help) += line(name, of, value);
  }

  void add_connections(const std::string& owner, const std::string& labels, const auto& now) {
    const auto add_transport = [&](const char* name, const rdmasio::connection_totals& all) {
      const std::string of = labels + label("transport", name);
      gauge(owner + "_connections", "Connections that are open", of, all.open);
      counter(owner + "_established", "Connections that were made", of, all.established);
      counter(owner + "_sent_bytes", "Payload sent", of, all.traffic.bytes_sent);
      counter(owner + "_received_bytes", "Payload received", of, all.traffic.bytes_received);
    };
    add_transport("rdma", now.rdma);
    add_transport("tcp", now.tcp);
    counter(owner + "_credit_waits", "Times that sending waited for a peer", labels,
            now.rdma.traffic.credit_waits);
    gauge(owner + "_send_window_bytes", "All send windows", labels, now.rdma.send_windows);
    gauge(owner + "_receive_window_bytes", "All receive windows", labels, now.rdma.receive_windows);
    add_failures(owner, labels, now.failures);
  }

  void add_failures(const std::string& owner, const std::string& labels,
                    const rdmasio::failure_counts& failures) {
    for (const auto& [code, count] : failures) {
      const std::string cause = code ? rdmasio::error_name(code) : "other";
      counter(owner + "_failures", "Failures by cause", labels + label("cause", cause), count);
    }
  }

  void add_latency(const std::string& labels, const rdmasio::rpc::latency_histogram& times) {
    using histogram = rdmasio::rpc::latency_histogram;
    const std::string name = "rpc_latency_seconds";
    std::string& lines = family(name, "histogram", "From the arrival of a call to its answer");
    std::uint64_t so_far = 0;
    for (std::size_t i = 0; i < histogram::size; ++i) {
      so_far += times.counts.at(i);
      const std::chrono::duration<double> bound = histogram::bound(i);
      const std::string at_most = i + 1 < histogram::size ? number(bound.count()) : "+Inf";
      lines += line(name + "_bucket", labels + label("le", at_most), so_far);
    }
    lines += line(name + "_sum", labels, times.sum.count());
    lines += line(name + "_count", labels, so_far);
  }

  std::map<std::string, std::string> families_;
};

}  // namespace sample
