#include "runtime/log.h"

#include <cstdio>
#include <string>

#include "base/fail.h"

namespace pippin::runtime {

void write_log_line(fmt::string_view format, fmt::format_args args) {
  std::string line = "pippin: " + fmt::vformat(format, args);
  if (!line.ends_with('\n')) line += '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

std::string label_of(std::uint64_t number, std::string_view name) {
  return fmt::format("fiber {}{}", number, name.empty() ? "" : " " + quote(name));
}

}  // namespace pippin::runtime
