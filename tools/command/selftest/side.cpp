#include "selftest/side.hpp"

#include <charconv>

#include "selftest/worker.hpp"

namespace rdmasio::command::selftest {
namespace {

class missing_feature : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Without the port, and without the scope of a link-local address.
std::array<std::uint8_t, 16> host_bytes(const endpoint& where) {
  if (where.family() == address_family::infiniband) return where.infiniband().gid;
  const asio::ip::address address = where.address();
  return address.is_v6() ? address.to_v6().to_bytes()
                         : make_address_v6(asio::ip::v4_mapped, address.to_v4()).to_bytes();
}

}  // namespace

side::side(const asio::any_io_executor& executor, selftest::role part, const site& where,
           message_sender sender)
    : role_(part),
      site_(where),
      port_(executor, where.local),
      send_(std::move(sender)),
      arrival_(executor, clock::time_point::max()) {
  site_.local = port_.address;
  if (site_.remote.address().is_loopback()) site_.remote = port_.address;
}

side::~side() {
  while (!objects_.empty()) objects_.pop_back();
}

capabilities side::capabilities() const { return port_.device.capabilities(port_.number); }

transport side::transport() const { return port_.device.transport(port_.number); }

std::optional<endpoint> side::source() const {
  return site_.binds_client && is_client() ? std::optional(site_.local) : std::nullopt;
}

void side::use_addresses(const endpoint& local, const endpoint& remote) {
  site_ = {.local = local, .remote = remote, .binds_client = true};
}

bool side::is_other_side(const endpoint& client) const {
  return host_bytes(client) == host_bytes(site_.remote);
}

void side::step(std::string text) {
  step_ = std::move(text);
  report_step(role_, step_);
}

task side::require(bool is_there, std::string_view otherwise) {
  if (!is_there) throw missing_feature(fmt::format("{}: {}", port_.device.name(), otherwise));
  return barrier();
}

asio::awaitable<std::string> side::text_from_other() {
  while (messages_.empty()) co_await arrival_.async_wait(with_code);
  std::string text = std::move(messages_.front());
  messages_.pop_front();
  co_return text;
}

asio::awaitable<std::uint64_t> side::number_from_other() {
  const std::string text = co_await text_from_other();
  std::uint64_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, number);
  expect(problem == std::errc() && stop == end, "the other side sent \"{:.80}\", not a number",
         text);
  co_return number;
}

task side::barrier() {
  tell("barrier");
  const std::string text = co_await text_from_other();
  expect(text == "barrier", "the other side is out of step: it sent \"{:.80}\"", text);
}

void side::deliver(std::string text) {
  constexpr std::size_t most_unread = 16;
  expect(messages_.size() < most_unread, "the other side sends too many messages");
  messages_.push_back(std::move(text));
  arrival_.cancel();
}

asio::awaitable<endpoint> side::server_endpoint() {
  const std::uint64_t number = co_await number_from_other();
  expect(number - 1 < 65'535, "the other side sent {}, not a port", number);
  endpoint server = site_.remote;
  server.port(static_cast<std::uint16_t>(number));
  co_return server;
}

/// An operation reports only a code. Its object may know more.
diagnostics side::diagnose(const boost::system::system_error& failure) const {
  if (const auto* const told = dynamic_cast<const diagnosed_error*>(&failure)) {
    return told->diagnostics();
  }
  diagnostics best{failure.code()};
  for (const auto& ask : diagnostics_) {
    if (diagnostics known = ask(); known.code == failure.code()) best = std::move(known);
  }
  return best;
}

result side::explain(const std::exception_ptr& failure) const {
  std::string cause = message_of(failure);
  try {
    std::rethrow_exception(failure);
  } catch (const missing_feature&) {
    return {status::not_supported, cause};
  } catch (const boost::system::system_error& caught) {
    const diagnostics known = diagnose(caught);
    if (may_be_refused_ && known.code == error::not_supported) {
      return {status::not_supported, fmt::format("{}: {}", port_.device.name(), known.detail)};
    }
    cause = known.step.empty() ? known.code.message() : known.message();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its message is the cause
  }
  return {status::fail, fmt::format("{}: {}: {}", name_of(role_), step_, cause)};
}

}  // namespace rdmasio::command::selftest
