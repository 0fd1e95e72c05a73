#include "kv/store/dump.h"

#include "base/fail.h"
#include "base/text.h"
#include "kv/cluster/client/lock_records.h"
#include "kv/cluster/map/cluster_state.h"
#include "kv/store/open.h"
#include "rdma/open/reconnector.h"
#include "rdma/open/scoped_connection.h"

namespace pippin::kv {
namespace {

/// The connection to one memory node that is being dumped, and that node's snapshot.
struct Source {
  Source(const std::string& url, const rdma::Options& fabric) : connection{url, fabric} {}

  /// Returns the store's catalog entry, or nothing if no client has opened the store on this node
  /// yet.
  std::vector<CatalogEntry> find(std::string_view name, bool is_replica) {
    std::vector<CatalogEntry> stores = Catalog{*connection, client.root()}.list();
    std::erase_if(stores, [&](const CatalogEntry& each) {
      return each.name != name || each.is_replica != is_replica;
    });
    return stores;
  }

  rdma::ScopedConnection connection;
  HeapClient client{*connection};
  std::optional<Snapshot> snapshot;
};

/// Writes to the file the keys for which one member is the primary. Their lock records go to
/// `locks` instead, to be resolved once all nodes have been read.
class PrimarySink final : public Snapshot::Sink {
 public:
  PrimarySink(const cluster::Map& map, cluster::Instance node, std::uint64_t seed,
              SnapshotWriter& file, cluster::LocksOfSnapshot& locks)
      : map_{map}, node_{node}, seed_{seed}, file_{file}, locks_{locks} {}

  bool is_ready() const override { return file_.is_ready(); }

  void add(const Snapshot::Record& record) override {
    if (!map_.partitions[map_.partition_of({record.key, seed_})].is_led_by(node_)) return;
    record.lock_state != LockState::kNone ? locks_.add(record.key, record.value, record.lock_state)
                                          : file_.add(record);
  }

 private:
  const cluster::Map& map_;
  cluster::Instance node_;
  std::uint64_t seed_;
  SnapshotWriter& file_;
  cluster::LocksOfSnapshot& locks_;
};

auto unexpired_at(std::uint64_t moment) {
  return [moment](const Snapshot::Record& record) {
    return record.expiry == 0 || record.expiry > moment;
  };
}

std::uint64_t dump_node(const std::string& url, const Options& options, unsigned failures,
                        SnapshotWriter& file) {
  const auto source = std::make_unique<Source>(url, options.fabric);
  const std::vector stores{Catalog{*source->connection, source->client.root()}.open(
      {.name = options.name, .create = false})};
  Snapshot& snapshot = source->snapshot.emplace(source->client, failures);
  snapshot.close_gate();
  snapshot.open_gate();
  const std::uint64_t history = source->client.root().history();
  file.begin(
      {snapshot.moment(), snapshot.moment(), history, describe_stores(source->client, stores)});
  file.filter = unexpired_at(snapshot.moment());
  snapshot.read(stores, file);
  return history;
}

void on_each_source(std::size_t count, FunctionRef<void(std::size_t)> work) {
  FiberGroup fibers{OnFailure::kCancelOthers};
  for (std::size_t i = 0; i < count; ++i) fibers.spawn([work, i] { work(i); });
  fibers.join();
}

/// Connects to every member that leads a partition. Returns the URL of one that does not answer.
std::optional<std::string> join_primaries(const cluster::Map& map, const rdma::Options& fabric,
                                          std::vector<cluster::Instance>& nodes,
                                          std::deque<Source>& sources) {
  if (cluster::Health::of(map).unavailable != 0)
    fail(Errc::kUnavailable, "some keys of the cluster are unavailable; see pippin cluster status");
  nodes.clear();
  sources.clear();
  for (const cluster::Member& member : map.members) {
    if (cluster::Load::of(map, member.instance).primaries == 0) continue;
    try {
      const Source& source = sources.emplace_back(member.url, fabric);
      if (source.connection->membership().node_instance != member.instance) return member.url;
    } catch (const Error& error) {
      if (!rdma::is_out_of_reach(error)) throw;
      return member.url;
    }
    nodes.push_back(member.instance);
  }
  return std::nullopt;
}

// If the map's partitions are the same before and after the snapshot's moment, the primaries that
// it names had every acknowledged write at that moment. So the dump needs no lease, and it does not
// matter where keys move afterward.
std::uint64_t dump_cluster(const std::string& url, const Options& options, unsigned failures,
                           SnapshotWriter& file) {
  const cluster::ClusterUrl locator = cluster::ClusterUrl::parse(url);
  const auto etcd_client = cluster::EtcdClient::open(locator, options.fabric);
  const auto read_map = [&] {
    return cluster::ClusterState::of_cluster(*etcd_client, locator, cluster::kMapKey).map.value();
  };
  std::vector<cluster::Instance> nodes;
  std::deque<Source> sources;
  cluster::Map map = read_map();
  const Time deadline = sched::after(Clock::now() + map.lease(), options.fabric.timeout);
  for (;; map = read_map()) {
    map.store_called(options.name);
    const std::optional<std::string> silent = join_primaries(map, options.fabric, nodes, sources);
    if (!silent) break;
    if (Clock::now() >= deadline) {
      fail(Errc::kUnavailable,
           "the member at {} does not answer, and has not been replaced; see pippin cluster status",
           *silent);
    }
    sleep_for(map.lease() / 16);
  }
  const cluster::StoreEntry& store = map.store_called(options.name);
  for (Source& source : sources) source.snapshot.emplace(source.client, failures);
  on_each_source(sources.size(), [&](std::size_t i) { sources[i].snapshot->close_gate(); });
  on_each_source(sources.size(), [&](std::size_t i) { sources[i].snapshot->open_gate(); });
  if (read_map().partitions != map.partitions) throw Snapshot::Aborted{};

  std::vector<std::uint64_t> moments;
  moments.reserve(sources.size());
  for (const Source& source : sources) moments.push_back(source.snapshot->moment());
  std::ranges::sort(moments);
  const std::uint64_t moment = moments[(moments.size() - 1) / 2];
  file.begin(
      {moment, moment, map.id + map.losses, {{store.name, store.index, store.evicts, store.keys}}});
  file.filter = unexpired_at(moment);
  cluster::LocksOfSnapshot locks;
  on_each_source(sources.size(), [&](std::size_t i) {
    PrimarySink sink{map, nodes[i], replica_seed(store.name, map.id), file, locks};
    sources[i].snapshot->read(sources[i].find(store.name, /*is_replica=*/true), sink);
  });
  locks.resolve([&](std::string_view key, std::string_view value, Expiry expiry) {
    file.add(Snapshot::Record{0, key, value, expiry});
  });
  return map.id + map.losses;
}

std::uint8_t store_meant(const SnapshotHeader& header, std::string_view store) {
  if (header.stores.size() == 1) return 0;
  std::string names;
  for (std::size_t i = 0; i < header.stores.size(); ++i) {
    if (header.stores[i].name == store) return static_cast<std::uint8_t>(i);
    add_with_comma(names, quote(header.stores[i].name));
  }
  fail(Errc::kNotFound, "the file has no store {}; give --store one of: {}", quote(store), names);
}

}  // namespace

DumpFigures dump_store(std::string_view url, const Options& options, SnapshotFolder& folder,
                       const std::string& name,
                       FunctionRef<void(const DumpFigures&)> before_commit) {
  const Url place = parse_store_url(url);
  check_store_name(options.name);
  DumpFigures figures;
  int lost_connections = 0;
  Snapshot::persist([&](unsigned failures) {
    SnapshotWriter file{folder, name};
    try {
      figures.history = (place.scheme == etcd::kScheme ? dump_cluster : dump_node)(
          place.to_string(), options, failures, file);
    } catch (const Error& error) {
      // A node cuts off a client that has stalled, so a lost connection is worth a retry.
      if (error.code() != Errc::kConnectionLost || ++lost_connections == 3) throw;
      throw Snapshot::Aborted{};
    }
    figures.keys = file.count();
    before_commit(figures);
    file.commit();
  });
  return figures;
}

void check_dump(SnapshotFolder& folder, const std::string& name, std::string_view store) {
  SnapshotReader file{folder, name};
  store_meant(file.header(), store);
  file.check_rest();
}

std::uint64_t restore_store(const Store& target, SnapshotFolder& folder, const std::string& name,
                            std::string_view store) {
  SnapshotReader file{folder, name};
  const std::uint8_t meant = store_meant(file.header(), store);
  Backend& backend = backend_of(target);
  std::uint64_t count = 0;
  const auto put = [&](std::string_view key, std::string_view value, Expiry expiry) {
    if (backend.clock().has_passed(expiry)) return;
    Write write{backend.key_of(key), Operation::kPut, value, nullptr, expiry};
    backend.perform(write);
    ++count;
  };
  cluster::LocksOfSnapshot locks;
  try {
    file.load_all([&](const SnapshotPair& pair) {
      if (pair.store != meant) return;
      if (pair.kind == SnapshotPair::Kind::kValue) put(pair.key, pair.value, pair.expiry);
      if (pair.is_lock_record()) locks.add(pair.key, pair.value, pair.lock_state());
    });
    locks.resolve(put);
  } catch (const Error& error) {
    fail(code_of(error), "the restore has stopped after {}, which stay: {}", counted(count, "key"),
         error.what());
  }
  return count;
}

}  // namespace pippin::kv
