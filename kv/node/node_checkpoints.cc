#include "kv/node/node_checkpoints.h"

#include <ranges>

#include <pippin/sched/fiber.h>
#include <pippin/size.h>

#include "base/fail.h"
#include "kv/gc/snapshot_file.h"
#include "kv/index/array_index.h"
#include "kv/node/client.h"
#include "rdma/node/image.h"
#include "rdma/open/scoped_connection.h"
#include "runtime/log.h"
#include "runtime/metrics.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

bool is_raw(std::string_view area) { return area.starts_with("user/"); }

void read_raw_areas(rdma::Connection& connection, std::span<const Area> areas,
                    FunctionRef<void(rdma::RemoteAddress, std::string_view)> take) {
  rdma::Buffer buffer{connection.buffers()};
  for (const auto& [name, extent] : areas) {
    for (std::uint64_t done = 0; is_raw(name) && done < extent.size; done += kMiB) {
      const MutableBytes piece = buffer.prepare(std::min(kMiB, extent.size - done));
      rdma::read(connection, extent.start + done, piece);
      take(extent.start + done, as_text(piece));
    }
  }
}

std::vector<SnapshotHeader::OfArea> describe_areas(std::span<const Area> areas,
                                                   std::span<const CatalogEntry> stores) {
  std::vector<SnapshotHeader::OfArea> described;
  for (const Area& area : areas | std::views::reverse) {
    SnapshotHeader::OfArea& own = described.emplace_back(
        SnapshotHeader::OfArea{area.name, area.extent.start.offset, area.extent.size});
    for (std::uint32_t i = 0; i < stores.size(); ++i) {
      if (area.name == array_area_of(stores[i].index_words())) own.array_of = i;
    }
  }
  return described;
}

Options options_for(const SnapshotHeader::OfStore& store, const rdma::Options& fabric) {
  return {.name = store.name,
          .index = store.index,
          .keys = store.keys,
          .evict = store.evicts,
          .sync = "optimistic",
          .fabric = fabric};
}

/// Creates the areas before any key is loaded, and in their original order. After the keys, there
/// might be no space left for the tables that clients need. The order matters because raw areas
/// contain addresses, and a node gives areas the same addresses only if they are requested in the
/// same order.
void recreate_areas(rdma::Connection& connection, const SnapshotHeader& header) {
  auto raw_left = std::ranges::count_if(header.areas, is_raw, &SnapshotHeader::OfArea::name);
  if (header.memory != connection.membership().region_size) {
    if (raw_left == 0) return;
    fail(Errc::kInvalidArgument, "the checkpoint has areas of RemoteMemory, which need --memory {}",
         format_size(header.memory));
  }
  for (auto [name, offset, size, array_of] : header.areas) {
    if (array_of && *array_of < header.stores.size()) {
      name = array_area_of(Catalog{connection, Root{connection}}
                               .open(options_for(header.stores[*array_of], {}))
                               .index_words());
    } else if (name.starts_with("kv/array/")) {
      // The array of a cluster's store. That store will create a new array itself.
      if (raw_left == 0) continue;
      name.insert(0, "unused/");
    }
    const rdma::NodeReply reply = connection.ask(
        {.kind = rdma::NodeRequest::Kind::kOpenArea, .size = size, .name = rdma::Name{name}});
    if (!is_raw(name)) continue;
    --raw_left;
    if (reply.extent.start.offset != offset)
      fail(Errc::kCorrupt, "the checkpoint's area {} cannot have its address again", quote(name));
  }
}

/// A client of one store, on a connection of its own.
struct Loader {
  Loader(const std::string& url, const Options& options) : connection{url, options.fabric} {
    open_with_areas(*connection, [&] {
      client = std::make_unique<Client>(*connection, options, Client::ClusterBinding{});
    });
  }
  ~Loader() {
    const Shield shield;
    client->stop();
  }

  rdma::ScopedConnection connection;
  std::unique_ptr<Client> client;
};

}  // namespace

bool has_stores(rdma::Connection& connection) {
  return connection
             .ask({.kind = rdma::NodeRequest::Kind::kOpenArea, .name = rdma::Name{"kv/catalogue"}})
             .found != 0;
}

std::vector<CatalogEntry> own_stores(rdma::Connection& connection, const Root& root) {
  std::vector<CatalogEntry> stores = Catalog{connection, root}.list();
  std::erase_if(stores, std::mem_fn(&CatalogEntry::is_replica));
  return stores;
}

void NodeCheckpoints::recover(const rdma::NodeStart& start) {
  using Image = rdma::NodeStart::Image;
  if (start.image != Image::kNone) add_missing_tables();
  if (start.image == Image::kStale) {
    const rdma::ScopedConnection connection{url_, fabric_};
    if (has_stores(*connection)) Root{*connection}.begin_history(*connection);
  }
  if (start.image == Image::kStale && options_.logs) {
    runtime::log(
        "this node has crashed. It is back as it was at {}, when it last stopped; later writes are "
        "lost",
        describe_moment(static_cast<std::uint64_t>(start.saved_at / 1ms)));
  } else if (start.image == Image::kNone && options_.folder->has(rdma::kCheckpointFile)) {
    load();
  } else if (start.image == Image::kNone && start.has_crashed && options_.logs) {
    runtime::log(
        "this node has crashed. Any stores of its own are lost, since it has no checkpoint of "
        "them; a cluster's stores are restored by the cluster");
  }
  written_ = mark();
}

/// Allocates from the heap the tables that version 2 of the format adds. A node that was full under
/// version 1 has no other space for them.
void NodeCheckpoints::add_missing_tables() const {
  const rdma::ScopedConnection connection{url_, fabric_};
  if (!has_stores(*connection)) return;
  const auto client = std::make_unique<HeapClient>(*connection);
  const auto tables = Root::tables_for(*connection);
  if (client->root().change_log().size == tables[0].size &&
      client->root().erasure_stamps().size == tables[1].size)
    return;
  const std::vector<CatalogEntry> stores = own_stores(*connection, client->root());
  const auto cache = std::ranges::find(stores, true, &CatalogEntry::evicts);
  std::optional<Loader> evictor;
  if (cache != stores.end())
    evictor.emplace(url_, options_for(describe_stores(*client, {cache, 1}).front(), fabric_));
  try {
    for (const auto& [name, size] : tables) {
      evictor
          ? make_inner_area(*evictor->connection, evictor->client->heap(), rdma::Name{name}, size)
          : make_inner_area(*connection, client->heap(), rdma::Name{name}, size);
    }
  } catch (const Error& error) {
    if (error.code() != Errc::kFull) throw;
    runtime::log(
        "this node is too full for the tables of this release, so checkpoints slow its "
        "writers and WATCH often aborts; erase a hundredth of its keys, and restart it");
  }
}

void NodeCheckpoints::load() const {
  SnapshotReader file{*options_.folder, std::string{rdma::kCheckpointFile}};
  const rdma::ScopedConnection connection{url_, fabric_};
  recreate_areas(*connection, file.header());
  std::deque<Loader> loaders;
  for (const SnapshotHeader::OfStore& store : file.header().stores)
    loaders.emplace_back(url_, options_for(store, fabric_));
  file.load_all([&](const SnapshotPair& pair) {
    if (pair.kind == SnapshotPair::Kind::kArea) {
      rdma::Buffer buffer{connection->buffers()};
      const MutableBytes bytes = buffer.prepare(pair.value.size());
      std::memcpy(bytes.data(), pair.value.data(), bytes.size());
      rdma::Batch batch{*connection};
      batch.write(pair.address(), bytes);
      return batch.wait_until_visible();
    }
    Client& client = *loaders[pair.store].client;
    if (client.clock().has_passed(pair.expiry)) return;
    Write write{.key = client.key_of(pair.key),
                .operation = Operation::kPut,
                .value = pair.value,
                .expiry = pair.expiry};
    const Heap::ReserveWaiver waiver{
        client.heap(), file.header().is_tight_in(connection->membership().region_size)};
    try {
      client.perform(write);
    } catch (const Error& error) {
      if (error.code() != Errc::kFull) throw;
      fail(Errc::kFull, "the checkpoint does not fit; give --memory {} as before",
           format_size(file.header().memory));
    }
  });
  if (!options_.logs) return;
  runtime::log(
      "this node has crashed. It is back as it was at {}, from its checkpoint; later writes are "
      "lost",
      describe_moment(file.header().from));
}

NodeCheckpoints::Mark NodeCheckpoints::mark() const {
  const rdma::ScopedConnection connection{url_, fabric_};
  Mark mark;
  if (has_stores(*connection)) {
    const Root root{*connection};
    const std::size_t stores = own_stores(*connection, root).size();
    if (stores != 0) mark.changes = mark_changes(*connection, root) + stores;
  }
  read_raw_areas(*connection, list_areas(*connection),
                 [&](rdma::RemoteAddress, std::string_view bytes) {
                   mark.hash_of_areas = hash_of_any(bytes, mark.hash_of_areas);
                 });
  return mark;
}

void NodeCheckpoints::write() {
  const Time began = Clock::now();
  Mark now = mark();
  const bool has_changed = now != written_;
  if (has_changed) {
    Snapshot::persist([&](unsigned failures) {
      const rdma::ScopedConnection connection{url_, fabric_};
      SnapshotWriter file{*options_.folder, std::string{rdma::kCheckpointFile}};
      const std::vector<Area> areas = list_areas(*connection);
      SnapshotHeader header{.areas = describe_areas(areas, {}),
                            .memory = connection->membership().region_size};
      if (now.changes == 0) {
        header.from = header.until = StoreClock{connection->scheduler()}.now_ms();
        file.begin(header);
      } else {
        const auto client = std::make_unique<HeapClient>(*connection);
        Snapshot snapshot{*client, failures};
        snapshot.close_gate();
        snapshot.open_gate();
        const std::vector<CatalogEntry> stores = own_stores(*connection, client->root());
        header.from = header.until = snapshot.moment();
        header.history = client->root().history();
        header.stores = describe_stores(*client, stores);
        header.areas = describe_areas(areas, stores);
        header.used = client->heap().ask_for_used_bytes();
        file.begin(header);
        snapshot.read(stores, file);
      }
      // Hash the bytes that are actually saved. The areas may have changed since `mark`, and if
      // they changed back, the earlier hash would hide that the checkpoint differs.
      now.hash_of_areas = 0;
      read_raw_areas(*connection, areas, [&](rdma::RemoteAddress start, std::string_view bytes) {
        now.hash_of_areas = hash_of_any(bytes, now.hash_of_areas);
        if (bytes.find_first_not_of('\0') != std::string_view::npos)
          file.add(SnapshotPair::of_area(start, bytes));
      });
      file.commit();
    });
  }
  if (has_changed || now == Mark{}) options_.folder->remove(std::string{rdma::kOldImageFile});
  written_ = now;
  safe_until_ = began;
}

void NodeCheckpoints::run() {
  // A node with no data of its own, such as a pure member of a cluster, no longer needs its old
  // image. So call `write` at once, which removes the image.
  for (Time next = Clock::now() + (written_ == Mark{} ? Duration{} : options_.period);;) {
    sleep_until(next);
    next = Clock::now() + options_.period;
    try {
      write();
    } catch (const Error& error) {
      ++failures_;
      if (options_.logs)
        runtime::log("a checkpoint has failed, and the last one stays: {}", error.what());
    }
  }
}

void NodeCheckpoints::report(runtime::Metrics& metrics) const {
  report_checkpoints(metrics, "node", safe_until_, failures_);
}

void report_checkpoints(runtime::Metrics& metrics, const char* scope, Time safe_until,
                        std::uint64_t failures) {
  metrics.gauge({"pippin_checkpoint_age_seconds", "Writes since then would be lost in a crash."},
                (Clock::now() - safe_until) / 1s, {{"scope", scope}});
  metrics.counter({"pippin_checkpoint_failures_total", "Checkpoints that were not finished."},
                  failures, {{"scope", scope}});
}

}  // namespace pippin::kv
