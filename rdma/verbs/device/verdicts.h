#pragma once

#include <string>
#include <vector>

namespace pippin::rdma::verbs {

/// What one RDMA device is good for. Each reason is empty if the device serves that purpose.
struct Verdict {
  std::string device;
  std::string against_rpc{};
  std::string against_files{};
  std::string against_store{};  ///< Also against locks and raw verbs.
};

/// Examines each device of this host, by trying to create what each purpose needs. It blocks, and
/// throws as `for_each_device` does.
std::vector<Verdict> examine_devices();

}  // namespace pippin::rdma::verbs
