#pragma once

#include "kv/client.h"
#include "rdma/seats.h"

namespace pippin::kv {

/// The URL of a fabric, or of a cluster. Throws `Errc::kInvalidArgument`.
rdma::Url parse_store_url(std::string_view text);

/// An open store: a share on every core of a runtime. Opening and closing park.
class Shares {
 public:
  explicit Shares(rdma::Seats::Fill fill) : seats_{"a store", fill} {}

  /// The calling core's.
  Share& here() const { return *static_cast<Share*>(seats_.seat().service); }

  /// Sums the counters of every core. Parks.
  Statistics statistics() const;

 private:
  rdma::Seats seats_;
};

/// Starts a `Client` on a connection of its own.
void seat_client(rdma::Seats::Seat& seat, const std::shared_ptr<rdma::Fabric>& fabric,
                 const Options& options);

/// A store whose connections are never made again.
class Clients : public Shares {
 public:
  Clients(const std::shared_ptr<rdma::Fabric>& fabric, const Options& options)
      : Shares{[&](rdma::Seats::Seat& seat) { seat_client(seat, fabric, options); }} {}

  Client& here() const { return static_cast<Client&>(Shares::here()); }
};

}  // namespace pippin::kv
