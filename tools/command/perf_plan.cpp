#include "perf_plan.hpp"

#include <algorithm>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>
#include <sstream>

#include "output.hpp"
#include "settings.hpp"

namespace rdmasio::command {
namespace {

constexpr std::string_view greeting = "rdmasio perf 1 ";
constexpr std::size_t longest_line = 2048;

bool is_among(const perf_settings::names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

perf_plan perf_plan::parse(const std::string& line) {
  if (!line.starts_with(greeting)) {
    throw std::runtime_error("only this version of 'rdmasio perf' is answered here");
  }
  perf_plan plan;
  std::istringstream words(line.substr(greeting.size()));
  words >> plan.layer >> plan.wait >> plan.test >> plan.size;
  if (!words.eof() || !is_among(perf_settings::all_layers, plan.layer) ||
      !is_among(perf_settings::all_waits, plan.wait) ||
      !is_among(perf_settings::all_tests, plan.test) || plan.size == 0 ||
      plan.size > perf_settings::largest_size) {
    throw std::runtime_error("there is no such test");
  }
  return plan;
}

std::string perf_plan::to_line() const {
  return fmt::format("{}{} {} {} {}", greeting, layer, wait, test, size);
}

wait_mode perf_plan::waiting() const {
  if (wait == "event") return wait_mode::event;
  return wait == "busy" ? wait_mode::busy : wait_mode::adaptive;
}

task control_line::send(std::string line) {
  line += '\n';
  const auto [failure, size] = co_await asio::async_write(socket_, asio::buffer(line), with_code);
  check(failure, socket_, "talk to the other side");
}

asio::awaitable<std::optional<std::string>> control_line::receive() {
  const auto [failure, size] = co_await asio::async_read_until(
      socket_, asio::dynamic_buffer(unread_, longest_line), '\n', with_code);
  if (failure == asio::error::eof) co_return std::nullopt;
  check(failure == asio::error::not_found ? error::protocol_error : failure, socket_,
        "listen to the other side");
  std::string line = unread_.substr(0, size - 1);
  unread_.erase(0, size);
  co_return line;
}

}  // namespace rdmasio::command
