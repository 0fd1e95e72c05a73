#pragma once

#include <functional>

#include "base/url.h"
#include "kv/node/client.h"
#include "runtime/per_core.h"

namespace pippin::kv {

/// Parses the URL of a fabric or of a cluster. Throws `Errc::kInvalidArgument`.
Url parse_store_url(std::string_view text);

/// Starts the calling core's back end, for a `runtime::PerCore`.
template <class T>
using Starter = std::function<T&(runtime::ServiceSet&)>;

/// Chooses the back end that suits the URL: a `Client` for a node inside this process, a
/// `NodeConnection` for a node in another process, or a `cluster::Router` for a cluster. `options`
/// must outlive the result. Parks.
Starter<Backend> backend_starter(const Url& url, const Options& options);

/// Starts a `Client` on a connection of its own. It does not reconnect if the connection fails.
Starter<Client> client_starter(std::shared_ptr<rdma::Fabric> fabric, const Options& options);

/// The calling core's back end.
Backend& backend_of(const Store& store);

/// Sums the counters of every core. Parks.
template <class T>
Statistics total_statistics(const runtime::PerCore<T>& backends) {
  std::vector<Statistics> of_core(core_count());
  on_each_core([&] { of_core[this_core()] = backends.here().statistics(); });
  Statistics sum;
  for (const Statistics& each : of_core) sum += each;
  return sum;
}

}  // namespace pippin::kv
