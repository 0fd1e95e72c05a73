#pragma once

#include <cstdint>
#include <fstream>
#include <string>

#include "base/sanitizers.h"

namespace pippin::test {

#if defined(PIPPIN_ASAN) || defined(PIPPIN_TSAN)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

/// A number from `/proc/thread-self/status`, such as that after `VmRSS:`.
inline std::uint64_t thread_status(const std::string& field) {
  std::ifstream status{"/proc/thread-self/status"};
  std::uint64_t value = 0;
  for (std::string word; status >> word && word != field;) {
  }
  status >> value;
  return value;
}

}  // namespace pippin::test
