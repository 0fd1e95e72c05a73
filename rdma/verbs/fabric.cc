#include "rdma/verbs/fabric.h"

#include "base/fail.h"

namespace pippin::rdma::verbs {

std::unique_ptr<Fabric> open_fabric(const Url&, const Options&, std::uint64_t) {
  fail(Errc::kUnavailable, "this build has no verbs fabric; use shm://");
}

std::unique_ptr<Exporter> open_exporter(runtime::Core&, const Url&, const NodeOptions&) {
  fail(Errc::kUnavailable, "this build has no verbs fabric; use shm://NAME");
}

}  // namespace pippin::rdma::verbs
