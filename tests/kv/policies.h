#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "kv/sync/policy.h"

namespace pippin::test {

/// For a suite that runs under every registered policy, and if asked, also with its options.
inline auto every_policy(bool with_options = true) {
  std::vector<std::string> names;
  for (const kv::PolicyKind& kind : kv::Policies::all()) {
    names.emplace_back(kind.name);
    if (!with_options || kind.combines_and_absorbs) continue;
    names.push_back(fmt::format("{}+combine", kind.name));
    if (kind.own_option.empty()) continue;
    names.push_back(fmt::format("{}+combine+absorb+{}", kind.name, kind.own_option));
  }
  return testing::ValuesIn(names);
}

inline std::string name_of_policy(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace(name, '+', '_');
  return name;
}

}  // namespace pippin::test
