#pragma once

#include <memory>

#include "runtime/host_port.h"
#include "runtime/runtime.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace pippin::runtime {

/// Serves `/metrics` from threads of its own. A scrape asks each core for a copy of its counters; a
/// core that does not answer within a second is shown as it last answered.
class MetricsServer {
 public:
  /// Port 0 picks a free port, and logs it.
  MetricsServer(Runtime& runtime, const HostPort& address);
  ~MetricsServer();

  std::uint16_t port() const;

 private:
  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace pippin::runtime
