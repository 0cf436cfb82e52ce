// The program is linked with --wrap=getaddrinfo.
#include "service/names.hpp"

#include <netdb.h>

#include <map>
#include <mutex>
#include <string_view>

#include "core/process_wide.hpp"

namespace rdmasio::test {
namespace {

struct name_table {
  std::mutex mutex;
  std::map<std::string, std::vector<std::string>> addresses;
};

}  // namespace

void set_addresses(const std::string& name, std::vector<std::string> addresses) {
  auto& table = detail::never_destroyed<name_table>();
  const std::scoped_lock lock(table.mutex);
  table.addresses[name] = std::move(addresses);
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" int __real_getaddrinfo(const char*, const char*, const addrinfo*, addrinfo**);

extern "C" int __wrap_getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                                  addrinfo** first) {
  if (host == nullptr || !std::string_view(host).ends_with(".test")) {
    return __real_getaddrinfo(host, service, hints, first);
  }
  auto& table = detail::never_destroyed<name_table>();
  const std::scoped_lock lock(table.mutex);
  int status = EAI_NONAME;
  addrinfo** next = first;
  for (const std::string& each : table.addresses[host]) {
    status = __real_getaddrinfo(each.c_str(), service, hints, next);
    while (status == 0 && *next != nullptr) {
      next = &(*next)->ai_next;
    }
  }
  return status;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace rdmasio::test
