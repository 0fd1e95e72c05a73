#include "base/fail.h"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include <fmt/format.h>

namespace pippin {

void throw_error(Errc code, fmt::string_view format, fmt::format_args args) {
  throw Error{code, fmt::vformat(format, args)};
}

void die(std::string_view message) noexcept {
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array line{part("pippin: "), part(message), part("\n")};
  [[maybe_unused]] const ssize_t written = ::writev(STDERR_FILENO, line.data(), line.size());
  std::abort();
}

std::string describe_errno(int number) { return std::generic_category().message(number); }

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace pippin
