#pragma once

#include <gtest/gtest.h>

#include "kv/upkeep/inspection.h"
#include "rdma/seats.h"

namespace pippin::test {

/// Inspects a memory node, and expects it to be sound.
inline kv::Inspection inspect(const std::string& url) {
  const rdma::Seats seats{
      "a test", rdma::open_fabric(rdma::Url::parse(url), {}, 0), {}, [](rdma::Connection&) {
        return nullptr;
      }};
  kv::Inspection report = kv::Inspection::of(*seats.seat().connection, {});
  EXPECT_EQ(report.faults, std::vector<std::string>{});
  return report;
}

}  // namespace pippin::test
