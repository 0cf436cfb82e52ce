#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>

#include "exit.hpp"
#include "output.hpp"

namespace rdmasio::command {
namespace {

using std::chrono::milliseconds;

constexpr double day = 86'400;

// CLI11's own conversions take "010" for octal and "0x10" for hexadecimal, and let "nan" through.

/// The decimal number that is all of `text`.
template <class Number>
std::optional<Number> decimal_in(std::string_view text) {
  Number value = 0;
  const char* const end = std::to_address(text.end());
  const auto [stop, problem] = std::from_chars(std::to_address(text.begin()), end, value);
  return problem == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

/// Such as "64", "64K", "64 kB" or "1MiB".
std::optional<std::uint64_t> bytes_in(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  const std::optional<std::uint32_t> number = decimal_in<std::uint32_t>(digits);
  const std::string unit =
      boost::to_lower_copy(boost::trim_copy(std::string(text.substr(digits.size()))));
  for (const auto& [name, shift] : {std::pair{"", 0U},
                                    {"b", 0U},
                                    {"k", 10U},
                                    {"kb", 10U},
                                    {"ki", 10U},
                                    {"kib", 10U},
                                    {"m", 20U},
                                    {"mb", 20U},
                                    {"mi", 20U},
                                    {"mib", 20U}}) {
    if (number && unit == name) return std::uint64_t{*number} << shift;
  }
  return std::nullopt;
}

template <class Number>
struct number_rule {
  std::optional<Number> (*parse)(std::string_view);
  Number lowest;
  Number highest;
};

template <class Number, class Store>
CLI::Option* add_number(CLI::App& app, const std::string& names, const std::string& meaning,
                        number_rule<Number> rule, Store store) {
  const auto take = [=](const std::string& text) {
    const std::optional<Number> value = rule.parse(text);
    if (value && *value >= rule.lowest && *value <= rule.highest) return store(*value);
    throw CLI::ValidationError(
        names.substr(names.find("--")),
        fmt::format("\"{}\" is not a number from {} to {}", text, rule.lowest, rule.highest));
  };
  return app.add_option_function<std::string>(names, take, meaning);
}

template <class Count>
void add_count(CLI::App& app, const std::string& names, Count& value, const std::string& meaning,
               std::type_identity_t<Count> lowest, std::type_identity_t<Count> highest) {
  add_number<Count>(app, names, fmt::format("{} [{}]", meaning, value),
                    {decimal_in<Count>, lowest, highest}, [&value](Count given) { value = given; })
      ->option_text("NUMBER");
}

CLI::Option* add_seconds(CLI::App& app, const std::string& names, milliseconds& value,
                         const std::string& meaning, double lowest = 0.001, double highest = day) {
  using seconds = std::chrono::duration<double>;
  const auto store = [&value](double given) {
    // Zero has a meaning of its own, which a short time must not get by rounding.
    value =
        std::max(std::chrono::round<milliseconds>(seconds(given)), milliseconds(given > 0 ? 1 : 0));
  };
  return add_number<double>(app, names, fmt::format("{} [{}]", meaning, seconds(value).count()),
                            {decimal_in<double>, lowest, highest}, store)
      ->option_text("SECONDS");
}

template <class Size>
void add_size(CLI::App& app, Size& value, const std::string& meaning, std::size_t largest) {
  add_number<std::uint64_t>(app, "-s,--size", meaning, {bytes_in, 1, largest},
                            [&value](std::uint64_t given) { value = given; })
      ->option_text("BYTES");
}

CLI::Option* add_choices(CLI::App& app, const std::string& name, std::vector<std::string>& chosen) {
  return app.add_option(name, chosen, fmt::format("Some of {} [all]", fmt::join(chosen, ",")))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::IsMember(std::vector<std::string>(chosen), CLI::ignore_case))
      ->option_text("LIST");
}

CLI::Option* add_json(CLI::App& app, bool& wanted) {
  return app.add_flag("--json", wanted, "Report as one JSON object");
}

/// Adds the address, and `--listen`, which goes with none of the options so far.
void add_side(CLI::App& app, std::string& address, bool& listens, std::uint16_t default_port) {
  const auto for_clients = app.get_options();
  CLI::Option* const listen = app.add_flag("-l,--listen", listens, "Be the listening side");
  for (CLI::Option* each : for_clients) {
    if (each == app.get_help_ptr()) continue;
    listen->excludes(each);
    if (each->get_option_text().empty()) each->option_text(" ");  // Keeps that out of the help.
  }
  listen->option_text(" ");
  app.add_option("ADDRESS", address, fmt::format("HOST or HOST:PORT [port {}]", default_port))
      ->option_text(" ");
  app.parse_complete_callback([&] {
    if (!listens && app.count("ADDRESS") == 0) throw CLI::RequiredError("ADDRESS or --listen");
  });
}

void add_relay(CLI::App& app, relay_settings& wanted) {
  add_seconds(app, "-W,--timeout", wanted.timeout, "The longest to try each address");
  add_seconds(app, "--keepalive", wanted.keepalive, "Give up on a silent peer; 0 is never", 0);
  app.add_flag("-v,--verbose", wanted.verbose, "Report each connection on standard error");
}

void describe(CLI::App& app, doctor_settings& wanted) {
  app.add_option_function<std::string>(
         "ADDRESS", [&wanted](const std::string& given) { wanted.address = given; },
         "Also check that RDMA leads to this host")
      ->option_text(" ");
  add_seconds(app, "-W,--timeout", wanted.timeout, "The longest to wait for each step");
  add_json(app, wanted.json);
  app.footer(R"(Examples:
  rdmasio doctor
  rdmasio doctor node2
  rdmasio doctor --json | jq -r '.findings[].fix[]')");
}

CLI::Option* add_names(CLI::App& app, const std::string& name, std::vector<std::string>& given,
                       const std::string& meaning) {
  return app.add_option(name, given, meaning)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("LIST");
}

void describe(CLI::App& app, selftest_settings& wanted) {
  app.add_option("ADDRESS", wanted.address, "An address of this machine [one of each device]")
      ->option_text(" ");
  const std::array for_clients{
      app.add_option("--peer", wanted.peer,
                     fmt::format("Run against the listener there [port {}]",
                                 selftest_settings::default_port))
          ->option_text("HOST[:PORT]"),
      add_names(app, "--only", wanted.only, "Run these checks or groups"),
      add_names(app, "--skip", wanted.skipped, "Leave out these checks or groups"),
      app.add_flag("--list", wanted.lists, "Print the names of the checks")->option_text(" "),
      add_seconds(app, "-W,--timeout", wanted.timeout, "The longest that each check takes", 0.001,
                  selftest_settings::longest_timeout.count())};
  CLI::Option* const listen =
      app.add_flag("-l,--listen", wanted.listens, "Wait for one peer, and run what it asks for");
  for (CLI::Option* each : for_clients) listen->excludes(each);
  listen->option_text(" ");
  add_json(app, wanted.json);
  app.footer(R"(Examples:
  rdmasio selftest                                       every device of this machine
  rdmasio selftest --only stream,grant.revoke 192.0.2.1
  rdmasio selftest --listen                              on node2
  rdmasio selftest --peer node2                          on node1)");
}

void describe(CLI::App& app, ping_settings& wanted) {
  add_count(app, "-c,--count", wanted.count, "Round trips; 0 goes on until Ctrl-C", 0,
            1'000'000'000'000);
  add_seconds(app, "-i,--interval", wanted.interval, "The pause between them", 0,
              ping_settings::longest_interval.count());
  add_size(app, wanted.size, fmt::format("The size of each, up to 64K [{}]", wanted.size),
           ping_settings::largest_size);
  add_seconds(app, "-W,--timeout", wanted.timeout, "The longest to wait for each step or reply");
  CLI::Option* const only = app.add_flag("--connect-only", wanted.connects_only,
                                         "No round trips, so any RDMA server will do");
  app.add_option_function<std::string>(
         "--data", [&wanted](const std::string& given) { wanted.private_data = given; },
         "With --connect-only, the private data to send")
      ->needs(only)
      ->option_text("TEXT");
  app.add_flag("-q,--quiet", wanted.quiet, "Print no line for each reply");
  add_json(app, wanted.json);
  add_side(app, wanted.address, wanted.listens, ping_settings::default_port);
  app.footer(R"(Examples:
  rdmasio ping --listen                                  on node2
  rdmasio ping node2                                     on node1
  rdmasio ping -c 1000 -i 0 -q node2
  rdmasio ping --connect-only --data token node2:7471    why does that server refuse?)");
}

void describe(CLI::App& app, perf_settings& wanted) {
  add_choices(app, "--layer", wanted.layers);
  add_choices(app, "--wait", wanted.waits);
  add_choices(app, "--test", wanted.tests);
  add_size(app, wanted.size, "The size of a message, up to 16M [64; for bandwidth 64K]",
           perf_settings::largest_size);
  add_seconds(app, "-t,--time", wanted.time, "How long each test sends");
  add_seconds(app, "-W,--timeout", wanted.timeout, "The longest to wait beyond that");
  add_json(app, wanted.json);
  add_side(app, wanted.address, wanted.listens, perf_settings::default_port);
  app.footer(R"(Examples:
  rdmasio perf --listen                                  on node2
  rdmasio perf node2                                     on node1
  rdmasio perf --layer stream --test bandwidth -s 1M -t 10 node2
  rdmasio perf --test latency --wait event,busy --json node2)");
}

void describe(CLI::App& app, cat_settings& wanted) {
  app.add_option("ADDRESSES", wanted.addresses, "Such as rdma://node2:7471,tcp://node2:7470")
      ->required()
      ->option_text(" ");
  app.add_flag("-l,--listen", wanted.listens, "Wait for one client on all of the addresses");
  app.add_flag("-n,--no-input", wanted.has_no_input, "Send nothing, and leave standard input");
  add_relay(app, wanted.relay);
  app.footer(R"(It ends when both directions have, and succeeds only if the peer has every byte.

Examples:
  rdmasio cat -l -n :7471 | tar x                        on node2
  tar c folder | rdmasio cat node2:7471                  on node1
  rdmasio cat rdma://node2:7471,tcp://node2:7470 <file   TCP if RDMA does not work)");
}

void describe(CLI::App& app, proxy_settings& wanted) {
  app.add_option("FROM", wanted.from, "The addresses to listen on")->required()->option_text(" ");
  app.add_option("TO", wanted.to, "The addresses to connect to, in order of preference")
      ->required()
      ->option_text(" ");
  add_count(app, "--max-connections", wanted.max_connections, "Reset the clients beyond this many",
            1, 1'000'000);
  add_seconds(app, "--close-timeout", wanted.close_timeout,
              "Once one side has gone, the longest that the other may take nothing");
  add_relay(app, wanted.relay);
  app.footer(R"(Examples:
  rdmasio proxy rdma://:7471 tcp://localhost:6379        beside the service, on node2
  rdmasio proxy tcp://localhost:6379 rdma://node2:7471   beside its clients)");
}

template <class Settings>
void add_command(CLI::App& app, const char* name, const char* purpose,
                 std::optional<settings>& chosen) {
  const auto wanted = std::make_shared<Settings>();
  CLI::App& command = *app.add_subcommand(name, purpose)->group("Commands");
  describe(command, *wanted);
  command.final_callback([wanted, &chosen] { chosen = *wanted; });
}

[[noreturn]] void refuse(const CLI::App& app, std::string_view reason) {
  const auto named = app.get_subcommands();
  throw usage_error(fmt::format("{}; see 'rdmasio {}--help'", reason,
                                named.empty() ? "" : named.front()->get_name() + " "));
}

}  // namespace

std::optional<settings> parse_arguments(int count, const char* const* words) {
  CLI::App app("Checks, measures and uses RDMA links.", "rdmasio");
  app.set_version_flag("-V,--version", "rdmasio " RDMASIO_VERSION_TEXT,
                       "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.footer(R"(Examples:
  rdmasio doctor node2
  rdmasio ping --help

Exit status: 0 for success, 1 for a failure, 2 for bad arguments.)");

  std::optional<settings> chosen;
  add_command<doctor_settings>(app, "doctor", "Show the devices, and how to fix what is wrong",
                               chosen);
  add_command<selftest_settings>(app, "selftest", "Try every feature on a device, and report",
                                 chosen);
  add_command<ping_settings>(app, "ping", "Time each step of a connection, and round trips",
                             chosen);
  add_command<perf_settings>(app, "perf", "Measure latency, message rate and bandwidth", chosen);
  add_command<cat_settings>(app, "cat", "Join standard input and output to a stream", chosen);
  add_command<proxy_settings>(app, "proxy", "Pass connections between TCP and RDMA", chosen);

  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print_raw(text.str());
    return std::nullopt;
  } catch (const CLI::ParseError& mistake) {
    refuse(app, mistake.what());
  }
  if (!chosen) refuse(app, "name a command: doctor, selftest, ping, perf, cat or proxy");
  return chosen;
}

}  // namespace rdmasio::command
