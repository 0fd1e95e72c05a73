#pragma once

#include "kv/client.h"
#include "rdma/seats.h"

namespace pippin::kv {

/// Every member of `Statistics`.
inline constexpr std::array kCounters{&Statistics::verbs,
                                      &Statistics::doorbells,
                                      &Statistics::messages,
                                      &Statistics::cas_failures,
                                      &Statistics::combined_locally,
                                      &Statistics::combined_globally,
                                      &Statistics::absorbed,
                                      &Statistics::queued,
                                      &Statistics::queue_timeouts,
                                      &Statistics::heap_bytes,
                                      &Statistics::address_hits,
                                      &Statistics::growths,
                                      &Statistics::growths_helped,
                                      &Statistics::shrinks,
                                      &Statistics::expired,
                                      &Statistics::evicted,
                                      &Statistics::collections,
                                      &Statistics::bytes_moved,
                                      &Statistics::transactions,
                                      &Statistics::transaction_retries,
                                      &Statistics::intents_resolved};
static_assert(sizeof(Statistics) == kCounters.size() * sizeof(std::uint64_t));

/// An open store: a client on every core of a runtime. Opening and closing park.
class Clients {
 public:
  Clients(const std::shared_ptr<rdma::Fabric>& fabric, const Options& options)
      : Clients{fabric, options, PolicyChoice::parse(options.sync)} {}

  /// The calling core's.
  Client& here() const { return *static_cast<Client*>(seats_.seat().service); }

  /// Sums the counters of every core. Parks.
  Statistics statistics() const;

 private:
  Clients(const std::shared_ptr<rdma::Fabric>& fabric, const Options& options,
          const PolicyChoice& policy);

  rdma::Seats seats_;
};

}  // namespace pippin::kv
