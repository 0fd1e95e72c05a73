#pragma once

#include <string>
#include <vector>

#include "apps/ycsb/workload/properties.h"

namespace pippin::ycsb {

/// One warning for each property that has no effect, with the nearest name that has.
std::vector<std::string> describe_ignored(const Properties& properties);

}  // namespace pippin::ycsb
