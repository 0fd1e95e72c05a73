#include "base/fail.h"
#include "kv/cluster/agreement.h"

namespace pippin::kv::cluster {

std::unique_ptr<Agreement> open_etcd(const Locator& /*locator*/, const rdma::Options& /*options*/) {
  fail(Errc::kIncompatible,
       "this build cannot reach etcd; install libcurl and nlohmann-json, and build with "
       "-Detcd=enabled");
}

}  // namespace pippin::kv::cluster
