#include "selftest/check_job.hpp"

#include <unistd.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>

#include "output.hpp"

namespace rdmasio::command::selftest {
namespace {

/// The first side to fail ends the process, since the other may be past cancelling.
task play(const check_definition& chosen, side& me) {
  try {
    me.step("start");
    co_await chosen.run(me);
    me.step("wait for the other side to finish");
    if (!chosen.server_exits) co_await me.barrier();
    me.step("clean up");
  } catch (const std::exception&) {
    exit_with(me.explain(std::current_exception()));
  }
}

task receive_messages(side& me) {
  const asio::generic::stream_protocol unix_stream(AF_UNIX, 0);
  line_link supervisor(
      line_link::socket_type(me.executor(), unix_stream, dup(supervisor_descriptor)));
  for (;;) {
    const std::optional<line> next = co_await supervisor.read();
    if (!next) exit_with({status::stopped});
    me.deliver(next->text);
  }
}

task play_one_side(const check_definition& chosen, site where, role part, std::string& notes) {
  side me(co_await asio::this_coro::executor, part, where, report_message);
  co_await either(play(chosen, me), receive_messages(me));
  notes = me.notes();
}

task play_both_sides(const check_definition& chosen, site where, std::string& notes) {
  const auto executor = co_await asio::this_coro::executor;
  std::optional<side> server;
  side client(executor, role::client, where, [&](const auto& text) { server->deliver(text); });
  server.emplace(executor, role::server, where, [&](const auto& text) { client.deliver(text); });
  co_await both(play(chosen, client), play(chosen, *server));
  notes = joined(client.notes(), server->notes());
}

}  // namespace

job check_job(const check_definition& chosen, const site& where, std::optional<role> part) {
  return [=] {
    report_step(part.value_or(role::client), "open the device");
    result passed{status::pass};
    asio::io_context io(1);
    configure(io, {.logger = warning_logger()});
    asio::co_spawn(io,
                   part ? play_one_side(chosen, where, *part, passed.detail)
                        : play_both_sides(chosen, where, passed.detail),
                   [](const std::exception_ptr& failure) {
                     if (failure) exit_with({status::fail, message_of(failure)});
                   });
    io.run();  // It runs until all has closed, so a fault in closing counts too.
    return passed;
  };
}

}  // namespace rdmasio::command::selftest
