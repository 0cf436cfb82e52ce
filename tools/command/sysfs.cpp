#include "sysfs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

namespace rdmasio::command {

void throw_if_shortage(int error_number, const fs::path& file) {
  if (error_number == EMFILE || error_number == ENFILE || error_number == ENOMEM) {
    throw std::system_error(error_number, std::generic_category(), "open " + file.string());
  }
}

std::string line_of(const fs::path& file) {
  std::array<char, 256> bytes{};
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    throw_if_shortage(errno, file);
    return {};
  }
  const ssize_t size = read(descriptor, bytes.data(), bytes.size());
  close(descriptor);
  const std::string text(bytes.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return text.substr(0, text.find('\n'));
}

std::string target_of(const fs::path& link) {
  std::error_code absent;
  return fs::read_symlink(link, absent).filename();
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries(fs::directory_iterator(folder, absent), fs::directory_iterator{});
  throw_if_shortage(absent.value(), folder);
  std::ranges::sort(entries);
  return entries;
}

bool is_there(const fs::path& file) { return access(file.c_str(), F_OK) == 0; }

}  // namespace rdmasio::command
