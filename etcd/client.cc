#include "etcd/client.h"

#include "base/fail.h"
#include "base/text.h"
#include "etcd/simulated.h"

namespace pippin::etcd {

using namespace std::chrono_literals;

ClusterUrl ClusterUrl::parse(std::string_view url) {
  constexpr std::size_t kMostEndpoints = 16;
  constexpr std::size_t kLongestName = 64;
  const auto reject = [url](std::string_view why) {
    fail(Errc::kInvalidArgument,
         "{} does not name a cluster: {}; write etcd://HOST:PORT/NAME, or with several endpoints, "
         "etcd://HOST:PORT,HOST:PORT/NAME",
         quote(url), why);
  };
  const auto is_plain = [](std::string_view text, std::string_view others) {
    return std::ranges::all_of(text, [others](unsigned char letter) {
      return std::isalnum(letter) != 0 ||
             others.find(static_cast<char>(letter)) != std::string_view::npos;
    });
  };
  const auto [scheme, place] = Url::parse(url);
  const std::size_t slash = std::min(place.find('/'), place.size());
  if (scheme != kScheme) reject("it does not start with etcd://");
  ClusterUrl locator{{}, place.substr(std::min(slash + 1, place.size()))};
  if (locator.name.empty() || locator.name.size() > kLongestName || !is_plain(locator.name, "-_."))
    reject("it must end in a name of 1 to 64 letters, digits, dots, dashes and underscores");
  for (const std::string_view endpoint : split(std::string_view{place}.substr(0, slash), ',')) {
    try {
      locator.endpoints.push_back(HostPort::parse(endpoint));
    } catch (const Error&) {
      reject(quote(endpoint) + " is no HOST:PORT");
    }
    if (!is_plain(locator.endpoints.back().host, "-_.:"))
      reject(quote(endpoint) + " is no HOST:PORT");
  }
  if (locator.endpoints.size() > kMostEndpoints) reject("it has more than 16 endpoints");
  return locator;
}

std::string ClusterUrl::to_string() const {
  std::string text;
  for (const HostPort& endpoint : endpoints)
    text += (text.empty() ? "" : ",") + endpoint.to_string();
  return fmt::format("{}://{}/{}", kScheme, text, name);
}

std::unique_ptr<EtcdClient> EtcdClient::open(const ClusterUrl& locator,
                                             const rdma::Options& options) {
  runtime::Simulation* const simulation = runtime::Simulation::of_thread();
  return simulation != nullptr ? SimulatedEtcd::of(*simulation, locator.name).connect()
                               : open_etcd(locator, options);
}

void persist(Duration timeout, FunctionRef<void()> work) {
  for (const Time deadline = Clock::now() + timeout;; sleep_for(100ms)) {
    try {
      return work();
    } catch (const Error& error) {
      if (error.code() != Errc::kUnavailable || Clock::now() >= deadline) throw;
    }
  }
}

}  // namespace pippin::etcd
