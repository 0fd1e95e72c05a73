#include "apps/messages.h"

#include <iostream>

namespace pippin {

void warn(std::string_view message) { std::cerr << fmt::format("pippin: warning: {}\n", message); }

std::string escape(std::string_view text) {
  std::string quoted = quote(text);
  return quoted.erase(quoted.rfind('"'), 1).erase(0, 1);
}

}  // namespace pippin
