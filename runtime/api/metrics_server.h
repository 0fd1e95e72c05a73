#pragma once

#include <memory>

#include "base/url.h"
#include "runtime/runtime.h"

struct mg_context;

namespace pippin::runtime {

/// Serves `/metrics`, `/healthz` and `/readyz` from threads of its own. Each request asks every
/// core for a copy of its counters. A core that does not answer within a second is unhealthy, and
/// its last counters are shown.
class MetricsServer {
 public:
  /// Port 0 picks a free port, and logs it.
  MetricsServer(Runtime& runtime, const HostPort& address);
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer();

  std::uint16_t port() const;

 private:
  class Pages;

  std::unique_ptr<Pages> pages_;
  mg_context* server_ = nullptr;
};

}  // namespace pippin::runtime
