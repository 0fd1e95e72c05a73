#include "base/fail.h"
#include "rdma/etcd/agreement.h"

namespace pippin::etcd {

std::unique_ptr<Agreement> open_etcd(const Locator& /*locator*/, const rdma::Options& /*options*/) {
  fail(Errc::kUnavailable,
       "this build cannot reach etcd; install libcurl and nlohmann-json, and build with "
       "-Detcd=enabled");
}

}  // namespace pippin::etcd
