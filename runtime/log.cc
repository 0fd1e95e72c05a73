#include "runtime/log.h"

#include <cstdio>
#include <string>

namespace pippin::runtime {

void write_log_line(fmt::string_view format, fmt::format_args args) {
  const std::string line = "pippin: " + fmt::vformat(format, args) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace pippin::runtime
