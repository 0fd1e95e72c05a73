#include "base/files/messages.h"

#include <unistd.h>

#include <iostream>

namespace pippin {

void warn(std::string_view message) { std::cerr << fmt::format("pippin: warning: {}\n", message); }

void show_progress(std::string_view line) {
  if (::isatty(STDERR_FILENO) == 1) std::cerr << "\r\033[K" << line << '\r';
}

std::string escape(std::string_view text) {
  std::string quoted = quote(text);
  return quoted.erase(quoted.rfind('"'), 1).erase(0, 1);
}

}  // namespace pippin
