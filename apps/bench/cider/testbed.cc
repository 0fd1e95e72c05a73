#include "apps/bench/cider/testbed.h"

#include <charconv>
#include <optional>

#include "apps/ycsb/driver/work_part.h"
#include "apps/ycsb/workload/zipf.h"
#include "kv/store/open.h"
#include "rdma/open/fabrics.h"
#include "rdma/sim/memory_node.h"

namespace pippin::bench {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kSimulatedCores = 128;
constexpr unsigned kClientsPerNode = 4;

/// A key is its number in decimal, a form that every index accepts. Numbers below 10^8 fit in 8
/// bytes.
class KeyText {
 public:
  explicit KeyText(std::uint64_t number)
      : end_{std::to_chars(digits_.begin(), digits_.end(), number).ptr} {}
  std::string_view view() const { return {digits_.data(), end_}; }

 private:
  std::array<char, 20> digits_{};
  const char* end_;
};

/// The clients of one point, and their measurements.
class ClientGroup {
 public:
  ClientGroup(const runtime::PerCore<kv::Client>& store, const Point& point, unsigned cores,
              std::uint64_t seed)
      : store_{store},
        point_{point},
        cores_{cores},
        seed_{seed},
        value_(point.data.value_size, 'u'),
        tallies_(cores) {
    if (point.skew > 0) ranks_.emplace(point.data.keys, point.skew, ycsb::Zipf::Form::kExact);
  }

  /// Counts the operations that end within the window. Operations still in flight when the window
  /// closes also add their latency, since leaving them out would drop the slowest.
  Figures measure(Duration warm_up, Duration window) {
    opens_ = Clock::now() + warm_up;
    closes_ = opens_ + window;
    Figures figures{
        .cores = cores_, .seconds = std::chrono::duration<double>{window}.count(), .store = {}};
    on_each_core([this] {
      if (this_core() < cores_) run_core(tallies_[this_core()]);
    });

    const auto latency_ns = std::make_unique<Histogram>();
    for (const Tally& tally : tallies_) {
      *latency_ns += tally.latency_ns;
      figures.operations += tally.operations;
      for (const auto counter : kv::kCounters) figures.store.*counter += tally.store.*counter;
    }
    figures.p50_us = static_cast<double>(latency_ns->percentile(50)) / 1e3;
    figures.p99_us = static_cast<double>(latency_ns->percentile(99)) / 1e3;
    return figures;
  }

 private:
  struct alignas(2 * kCacheLine) Tally {
    std::uint64_t operations = 0;
    kv::Statistics store;
    Histogram latency_ns;
  };

  void run_core(Tally& tally) {
    ycsb::Random random{Random{seed_ + this_core()}.next()};
    std::string found;
    FiberGroup clients;
    const std::uint64_t count = ycsb::WorkPart{this_core(), cores_}.of({0, point_.clients}).size();
    for (std::uint64_t i = 0; i < count; ++i)
      clients.spawn([&] { run_client(tally, random, found); });
    sleep_until(opens_);
    const kv::Statistics before = store_.here().statistics();
    sleep_until(closes_);
    tally.store = store_.here().statistics();
    for (const auto counter : kv::kCounters) tally.store.*counter -= before.*counter;
    clients.join();
  }

  void run_client(Tally& tally, ycsb::Random& random, std::string& found) {
    kv::Client& client = store_.here();
    for (Time start = Clock::now(); start < closes_;) {
      if (point_.adds) {
        client.add("0", 1);
      } else {
        read_or_update(client, random, found);
      }
      const Time end = Clock::now();
      if (end >= opens_) {
        tally.latency_ns.record(static_cast<std::uint64_t>((end - start).count()));
        tally.operations += end < closes_ ? 1 : 0;
      }
      start = end;
    }
  }

  void read_or_update(kv::Client& client, ycsb::Random& random, std::string& found) {
    const KeyText key{ranks_ ? ranks_->draw(random) : random.below(point_.data.keys)};
    const bool present = random.below(100) < point_.write_percent
                             ? client.write(kv::Operation::kUpdate, key.view(), value_)
                             : client.get(key.view(), found);
    if (!present)
      fail(Errc::kCorrupt, "key {} is gone; give the benchmark a memory node of its own",
           key.view());
  }

  const runtime::PerCore<kv::Client>& store_;
  const Point& point_;
  unsigned cores_;
  std::uint64_t seed_;
  std::string value_;
  std::optional<ycsb::Zipf> ranks_;
  std::vector<Tally> tallies_;
  Time opens_;
  Time closes_;
};

/// A loaded memory node. For use on a fiber.
class Testbed {
 public:
  Testbed(const Site& site, const Data& data)
      : site_{site},
        options_{.name = "bench-" + data.index,
                 .index = data.index,
                 .keys = data.keys,
                 .fabric = site.fabric},
        fabric_{rdma::open_fabric(site.url, site.fabric, memory_for(site, data))},
        simulated_{dynamic_cast<rdma::sim::MemoryNode*>(fabric_.get())} {
    if (simulated_ == nullptr) {
      load(data, core_count());
      return;
    }
    asked_for_ = simulated_->settings();
    simulated_->settings().network = rdma::sim::Settings::Network::kInstant;
    load(data, 1);
  }

  Figures measure(const Point& point) {
    if (simulated_ != nullptr) simulated_->settings() = asked_for_;
    options_.sync = point.sync;
    const runtime::PerCore<kv::Client> store{"a store", kv::client_starter(fabric_, options_)};
    const unsigned wanted = simulated_ != nullptr
                                ? (point.clients + kClientsPerNode - 1) / kClientsPerNode
                                : point.clients;
    const Duration window = window_for(point);
    return ClientGroup{store, point, std::min(wanted, core_count()), site_.seed}.measure(window / 2,
                                                                                         window);
  }

 private:
  /// Long enough for each client to make some operations, even at a tenth of the NIC's rate.
  Duration window_for(const Point& point) const {
    if (site_.window != Duration{}) return site_.window;
    if (simulated_ == nullptr) return 400ms;
    return std::max<Duration>(10ms, point.clients * 1'000ns);
  }

  void load(const Data& data, unsigned cores) {
    constexpr int kLoadersPerCore = 32;
    const runtime::PerCore<kv::Client> store{"a store", kv::client_starter(fabric_, options_)};
    const std::string value(data.value_size, '1');  // It is a number too, for `Point::adds`.
    on_each_core([&] {
      if (this_core() >= cores) return;
      ycsb::Interval left = ycsb::WorkPart{this_core(), cores}.of({0, data.keys});
      FiberGroup loaders;
      for (int i = 0; i < kLoadersPerCore; ++i) {
        loaders.spawn([&] {
          while (left.size() != 0)
            store.here().write(kv::Operation::kPut, KeyText{left.first++}.view(), value);
        });
      }
      loaders.join();
    });
  }

  const Site& site_;
  kv::Options options_;
  std::shared_ptr<rdma::Fabric> fabric_;
  rdma::sim::MemoryNode* simulated_;
  rdma::sim::Settings asked_for_;
};

unsigned cores_of(const Site& site) {
  if (site.cores != 0) return site.cores;
  return site.is_simulated() ? kSimulatedCores : available_cores();
}

}  // namespace

std::uint64_t memory_for(const Site& site, const Data& data) {
  // A simulated core writes far less in a round of reclamation than a real one.
  const unsigned cores = site.is_simulated() ? cores_of(site) / 8 + 1 : cores_of(site);
  return kv::Store::memory_for(data.keys, KeyText{data.keys}.view().size(), data.value_size, cores);
}

void measure_points(const Site& site, const Data& data, std::span<const Point> points,
                    FunctionRef<void(const Point&, const Figures&)> deliver) {
  Options options{.cores = cores_of(site), .metrics = site.metrics, .stop_on_signal = true};
  if (site.is_simulated()) options.simulation_seed = site.seed;
  run(options, [&] {
    Testbed testbed{site, data};
    for (const Point& point : points) deliver(point, testbed.measure(point));
  });
}

}  // namespace pippin::bench
