#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <pippin/rdma/options.h>

#include "base/url.h"
#include "rdma/transport.h"
#include "runtime/core.h"

namespace pippin::rdma {

/// What `Options` may leave to the fabric.
struct Pacing {
  unsigned queue_depth = 128;
  unsigned doorbell_batch = 32;
};

/// What the cores of a process share of their way to one memory node. It outlives their transports.
class Fabric {
 public:
  virtual ~Fabric() = default;

  /// Joins the node as a new client. Called on a fiber of `core`, on many cores at once. Parks,
  /// cancellably.
  virtual std::unique_ptr<Transport> connect(runtime::Core& core) = 0;

  virtual Pacing usual_pacing() const { return {}; }
};

/// Throws unless the options are in range.
void check_options(const Options& options);

/// The same, and unless the URL suits the calling runtime.
void check_can_open(const Url& url, const Options& options);

}  // namespace pippin::rdma
