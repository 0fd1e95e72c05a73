#pragma once

#include <gtest/gtest.h>

#include "kv/gc/inspection.h"
#include "rdma/open/scoped_connection.h"
#include "runtime/per_core.h"

namespace pippin::test {

/// Inspects a memory node, and expects it to be sound.
inline kv::Inspection inspect(const std::string& url) {
  const rdma::ScopedConnection connection{url, {}};
  kv::Inspection report = kv::Inspection::of(*connection, {});
  EXPECT_EQ(report.faults, std::vector<std::string>{});
  return report;
}

}  // namespace pippin::test
