#include "rdma/fabric.h"

#include "base/fail.h"
#include "net/handshake.h"
#include "runtime/simulation.h"

namespace pippin::rdma {

using namespace std::chrono_literals;

void check_options(const Options& options) {
  constexpr unsigned kDeepestQueue = 16'384;
  if (options.queue_depth == 0U || options.queue_depth > kDeepestQueue) {
    fail(Errc::kInvalidArgument, "a queue depth of {} is out of range; give 1 to {}",
         options.queue_depth.value_or(0), kDeepestQueue);
  }
  if (options.tls && net::cluster_secret(options.secret).empty())
    fail(Errc::kInvalidArgument,
         "TLS needs a cluster secret; give --secret-file or set PIPPIN_SECRET");
  if (options.doorbell_batch == 0U) {
    fail(Errc::kInvalidArgument, "a doorbell batch cannot be empty; give 1 or more");
  }
  for (const std::chrono::milliseconds timeout : {options.timeout, options.retry_timeout}) {
    if (timeout > 0ms && timeout <= 24h) continue;
    fail(Errc::kInvalidArgument, "a time-out of {} ms is out of range; give 1 ms to 24 hours",
         timeout.count());
  }
}

void check_can_open(const Url& url, const Options& options) {
  check_options(options);
  if ((url.scheme == "sim") == (runtime::Simulation::of_thread() != nullptr)) return;
  fail(Errc::kMisuse,
       "cannot open {}: sim:// is for a runtime with Options::simulation_seed, and every other "
       "fabric for one without",
       quote(url.to_string()));
}

}  // namespace pippin::rdma
