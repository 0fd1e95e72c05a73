#include "kv/cluster/member/checkpoint_files.h"

#include "base/fail.h"
#include "base/text.h"
#include "kv/cluster/client/replica_step.h"
#include "rdma/node/image.h"
#include "rdma/open/scoped_connection.h"
#include "runtime/log.h"

namespace pippin::kv::cluster {

using namespace std::chrono_literals;

std::string file_name_of(std::uint64_t id) {
  return fmt::format("{}.{}", rdma::kCheckpointFile, id);
}

std::vector<std::uint64_t> ids_in(SnapshotFolder& folder) {
  std::vector<std::uint64_t> ids;
  for (const std::string& name : folder.list()) {
    const auto id = parse_integer<std::uint64_t>(name.substr(name.rfind('.') + 1));
    if (id && name == file_name_of(*id)) ids.push_back(*id);
  }
  return ids;
}

std::vector<std::uint32_t> partitions_held(const Map& map, Instance node) {
  std::vector<std::uint32_t> held;
  for (std::uint32_t number = 0; number < map.partitions.size(); ++number) {
    const Partition& partition = map.partitions[number];
    if (partition.has_copy(node) && partition.checkpoint == 0) held.push_back(number);
  }
  return held;
}

void write_partitions(HeapClient& client, Snapshot& snapshot, const Map& map,
                      const CheckpointFile& written, SnapshotWriter& file) {
  std::vector<CatalogEntry> stores = Catalog{client.connection(), client.root()}.list();
  std::erase_if(stores, [](const CatalogEntry& store) { return !store.is_replica; });
  file.begin({written.from,
              written.until,
              map.id,
              describe_stores(client, stores),
              {},
              0,
              written.partitions,
              client.heap().ask_for_used_bytes()});
  Bitmap is_held{map.partitions.size()};
  for (const std::uint32_t number : written.partitions) is_held.set(number, number + 1);
  file.filter = [&](const Snapshot::Record& record) {
    return is_held.test(map.partition_of({record.key, stores[record.store].hash_seed}));
  };
  snapshot.read(stores, file);
  file.commit();
}

namespace {

/// The clusters that the node's memory and its checkpoints are from.
std::set<std::uint64_t> clusters_of(rdma::Connection& connection, SnapshotFolder& folder) {
  std::set<std::uint64_t> clusters;
  if (has_stores(connection))
    clusters.insert(rdma::read_word(connection, Root{connection}.cluster()));
  for (const std::uint64_t id : ids_in(folder)) {
    try {
      clusters.insert(SnapshotReader{folder, file_name_of(id)}.header().history);
    } catch (const Error& error) {
      if (error.code() != Errc::kCorrupt) throw;
    }
  }
  clusters.erase(0);
  return clusters;
}

void load_pair(Instance self, Router& router, const SnapshotHeader& header,
               const SnapshotPair& pair) {
  const Key key = router.key_of(pair.key);
  RoutingTable::RetryDeadline deadline;
  const RoutingTable::MapGuard guard = router.routes().to_node(self, deadline);
  const Partition& partition = guard.map().partitions[guard.map().partition_of(key)];
  if (partition.checkpoint == 0 || !partition.is_led_by(self)) return;
  const RecordContents contents{.key = key,
                                .value = pair.value,
                                .expiry = pair.expiry,
                                .kind = SlotWord::marks_of(pair.lock_state()),
                                .is_copy = true};
  Client& client = *guard.clients().front();
  client.note_use(key, contents.size());
  const Heap::ReserveWaiver waiver{
      client.heap(), header.is_tight_in(client.connection().membership().region_size)};
  ReplicaStep step{client, key};
  for (bool is_put = false; !is_put; step.prepare_retry()) {
    step.read(Part::kHeader);
    is_put = step.put(contents);
  }
}

}  // namespace

void load_partitions(const AgentOptions& options, Instance self, const RouterOf& router_of,
                     const Map& map, const std::set<std::size_t>& partitions) {
  std::map<std::uint64_t, std::set<std::size_t>> by_checkpoint;
  for (const std::size_t number : partitions)
    by_checkpoint[map.partitions[number].checkpoint].insert(number);
  for (const auto& each : by_checkpoint) {
    SnapshotReader file{*options.checkpoints.folder, file_name_of(each.first)};
    std::vector<Router*> routers;
    for (const SnapshotHeader::OfStore& store : file.header().stores)
      routers.push_back(router_of(store.name));
    file.load_all([&](const SnapshotPair& pair) {
      Router* const router = pair.kind != SnapshotPair::Kind::kArea ? routers[pair.store] : nullptr;
      if (router != nullptr && each.second.contains(map.partition_of(router->key_of(pair.key))))
        load_pair(self, *router, file.header(), pair);
    });
    if (!options.logs) continue;
    runtime::log(
        "every copy of {} has crashed. They are back as they were at {}, from this node's "
        "checkpoint; later writes to them are lost",
        counted(each.second.size(), "partition"), describe_moment(file.header().from));
  }
}

void check_may_run_alone(const std::string& url, const rdma::Options& fabric,
                         SnapshotFolder& folder) {
  const rdma::ScopedConnection connection{url, fabric};
  if (clusters_of(*connection, folder).empty() ||
      (has_stores(*connection) && !own_stores(*connection, Root{*connection}).empty()))
    return;
  fail(Errc::kInvalidArgument,
       "the node's --data-dir is that of a member of a cluster; give --cluster, or another "
       "directory");
}

void prepare_to_join(const AgentOptions& options, const rdma::NodeStart& start) {
  const rdma::ScopedConnection connection{options.url, options.fabric};
  const std::set<std::uint64_t> clusters = clusters_of(*connection, *options.checkpoints.folder);
  if (clusters.empty()) return;
  ClusterState state;
  etcd::persist(options.fabric.timeout, [&] {
    state = ClusterState::read(*EtcdClient::open(options.cluster, options.fabric));
  });
  if (!state.map || clusters != std::set{state.map->id}) report_other_cluster(options);
  if (start.image != rdma::NodeStart::Image::kCurrent) return;
  const auto client = std::make_unique<HeapClient>(*connection);
  const CheckpointFile written{state.checkpoint.attempt + 1,
                               static_cast<std::uint64_t>(start.saved_at / 1ms),
                               client->root().clock().now_ms(),
                               partitions_held(*state.map, connection->membership().node_instance)};
  if (written.partitions.empty()) return;
  Snapshot::persist([&](unsigned failures) {
    SnapshotWriter file{*options.checkpoints.folder, file_name_of(written.id)};
    Snapshot snapshot{*client, failures};
    snapshot.close_gate();
    snapshot.open_gate();
    write_partitions(*client, snapshot, *state.map, written, file);
  });
}

}  // namespace pippin::kv::cluster
