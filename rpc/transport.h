#pragma once

#include <memory>
#include <string>

#include <pippin/error.h>
#include <pippin/rdma/options.h>

#include "rpc/core_context.h"
#include "rpc/link.h"

namespace pippin::rpc {

/// A client that has reached a server, and has yet to be admitted or refused. Both methods park.
class IncomingConnection {
 public:
  virtual ~IncomingConnection() = default;

  /// Call on the core that will serve the connection.
  virtual std::unique_ptr<Link> admit(CoreContext& context) = 0;

  virtual void refuse(const Error& error) = 0;
};

/// Where a server listens.
class Listener {
 public:
  virtual ~Listener() = default;

  /// With the real port, if 0 was asked for.
  virtual std::string url() const = 0;

  virtual std::unique_ptr<IncomingConnection> accept() = 0;
};

struct Endpoint;

struct Transport {
  std::string_view scheme;

  /// Parks, cancellably, for up to the options' time-out at each step. Its error messages are
  /// clauses for the caller to put in a sentence.
  std::unique_ptr<Link> (*dial)(CoreContext& context, const Endpoint& endpoint);

  std::unique_ptr<Listener> (*listen)(const Endpoint& endpoint);
};

extern const Transport kTcpTransport;
extern const Transport kShmTransport;
extern const Transport kVerbsTransport;
extern const Transport kSimTransport;

/// Where a server is, and how to get there.
struct Endpoint {
  /// Throws `Errc::kInvalidArgument`, or `kMisuse` if the transport does not suit the runtime.
  Endpoint(std::string_view text, rdma::Options settings);

  std::string url() const { return std::string{transport->scheme} + "://" + place; }

  const Transport* transport = nullptr;
  std::string place;
  rdma::Options options;
};

}  // namespace pippin::rpc
