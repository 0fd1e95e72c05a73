#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <pippin/rdma/options.h>

#include "base/url.h"
#include "rdma/transport.h"
#include "runtime/core.h"

namespace pippin::rdma {

/// A fabric's defaults for the settings that `Options` leaves unset.
struct Pacing {
  unsigned queue_depth = 128;
  unsigned doorbell_batch = 32;
};

/// The state that a process's cores share for reaching one memory node. It outlives their
/// transports.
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

/// As `check_options`, and also throws unless the URL suits the calling runtime: `sim://` in a
/// simulation, and any other fabric outside one.
void check_can_open(const Url& url, const Options& options);

}  // namespace pippin::rdma
