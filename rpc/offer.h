#pragma once

#include <pippin/rpc/server.h>

#include "rpc/frame.h"

namespace pippin::rpc {

/// A server's methods and options. It is immutable, and shared by the server's cores.
class Offer {
 public:
  /// Throws `Errc::kInvalidArgument` for an option that is out of range.
  Offer(Handlers handlers, ServerOptions options);

  const ServerOptions& options() const { return options_; }
  const Directory& directory() const { return directory_; }

  void serve(std::uint32_t method, Bytes request, Call& call) const {
    handlers_.methods_[method].second(request, call);
  }

 private:
  Handlers handlers_;
  ServerOptions options_;
  Directory directory_;
};

}  // namespace pippin::rpc
