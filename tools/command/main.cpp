#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "arguments.hpp"
#include "commands.hpp"
#include "exit.hpp"
#include "output.hpp"

namespace {

using namespace rdmasio::command;

/// Otherwise a socket could get the number of one that is closed. Using these still fails.
void occupy_standard_descriptors() {
  for (const int each : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(each, F_GETFD) == -1) open("/dev/null", each == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace

int main(int argc, char** argv) {
  occupy_standard_descriptors();
  std::signal(SIGPIPE, SIG_IGN);  // Connections are ended first; see `fail_to_print`.
  try {
    const std::optional<settings> chosen = parse_arguments(argc, argv);
    return chosen ? std::visit([](const auto& wanted) { return execute(wanted); }, *chosen) : 0;
  } catch (const stopped_by_signal& stop) {
    std::signal(stop.number, SIG_DFL);
    std::raise(stop.number);
    return 128 + stop.number;
  } catch (const usage_error& mistake) {
    note("{}", mistake.what());
    return 2;
  } catch (const std::exception& failure) {
    note("{}", failure.what());
    return 1;
  }
}
