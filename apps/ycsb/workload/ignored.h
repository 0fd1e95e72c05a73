#pragma once

#include <string>
#include <vector>

#include "apps/ycsb/workload/properties.h"

namespace pippin::ycsb {

/// Returns a warning for each property that has no effect, suggesting the closest known name.
std::vector<std::string> describe_ignored(const Properties& properties);

}  // namespace pippin::ycsb
