#pragma once

#include "rdma/connection.h"
#include "rdma/open/fabrics.h"

namespace pippin::rdma {

/// A temporary connection of the calling core. The constructor and the destructor park.
class ScopedConnection {
 public:
  ScopedConnection(std::string_view url, const Options& options)
      : core_{runtime::Core::here()},
        connection_{core_.start<Connection>(core_, open_fabric(parse_fabric_url(url), options, 0),
                                            options)} {}
  ScopedConnection(const ScopedConnection&) = delete;
  ScopedConnection& operator=(const ScopedConnection&) = delete;
  ~ScopedConnection() { core_.stop(connection_); }

  Connection& operator*() const { return connection_; }
  Connection* operator->() const { return &connection_; }

 private:
  runtime::Core& core_;
  Connection& connection_;
};

}  // namespace pippin::rdma
