#pragma once

#include <algorithm>
#include <string>

#include <gtest/gtest.h>

namespace pippin::test {

/// For a suite that runs under every policy.
inline auto every_policy() {
  return testing::Values("auto", "cider", "cider+combine", "optimistic", "optimistic+combine",
                         "optimistic+backoff", "optimistic+combine+backoff");
}

inline std::string name_of_policy(const testing::TestParamInfo<const char*>& info) {
  std::string name = info.param;
  std::ranges::replace(name, '+', '_');
  return name;
}

}  // namespace pippin::test
