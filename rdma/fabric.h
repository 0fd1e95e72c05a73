#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <pippin/rdma/options.h>

#include "rdma/node/exporter.h"
#include "rdma/transport.h"
#include "runtime/core.h"

namespace pippin::rdma {

/// `SCHEME://PLACE`, the scheme in lower case.
struct Url {
  /// Throws `Errc::kInvalidArgument` unless the scheme is that of a fabric.
  static Url parse(std::string_view text);

  /// Takes any scheme. Without one, it is empty.
  static Url split(std::string_view text);

  std::string to_string() const { return scheme + "://" + place; }

  /// Throws `Errc::kInvalidArgument`.
  runtime::HostPort host_and_port() const;

  std::string scheme;
  std::string place;
};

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

/// Call on a fiber. `embedded_memory` is the size of the node if the URL makes one, or 0 for the
/// default.
std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory);

/// One for each URL of `options`. They lend the same region.
std::vector<std::unique_ptr<Exporter>> open_exporters(runtime::Core& core,
                                                      const NodeOptions& options);

}  // namespace pippin::rdma
