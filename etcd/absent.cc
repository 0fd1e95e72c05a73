#include "base/fail.h"
#include "etcd/client.h"

namespace pippin::etcd {

std::unique_ptr<EtcdClient> open_etcd(const ClusterUrl& /*locator*/,
                                      const rdma::Options& /*options*/) {
  fail(Errc::kUnavailable,
       "this Pippin was built without libcurl, so it cannot reach etcd; install it (on Debian: apt "
       "install libcurl4-openssl-dev nlohmann-json3-dev), and build again, as tools/run then does");
}

}  // namespace pippin::etcd
