#include "kv/index/catalog.h"

#include "base/text.h"

namespace pippin::kv {
namespace {

using Layout = CatalogEntry::Layout;

constexpr std::uint64_t kEvicts = 1;

std::uint64_t kind_word(const IndexKind& index, bool evicts) {
  return (hash_of(index.name) | 2) >> 1 << 1 | (evicts ? kEvicts : 0);
}

std::uint64_t entries_for(std::uint64_t region_size) {
  return std::clamp<std::uint64_t>(region_size / (128 * kKiB), 8, kMaxStores);
}

}  // namespace

void check_store_name(std::string_view name) {
  if (!name.empty() && name.size() <= sizeof(rdma::Name) &&
      name.find('\0') == std::string_view::npos)
    return;
  fail(Errc::kInvalidArgument, "a store cannot be called {}; give 1 to {} bytes, none of them NUL",
       quote(name), sizeof(rdma::Name));
}

void check_store_suits(const Options& options, std::string_view index, bool evicts) {
  if (!trim(options.index).empty() && IndexKind::named(options.index).name != index) {
    fail(Errc::kInvalidArgument,
         "the store {} has the {} index, and not the {} index; give the new store another name "
         "(Options::name, or --store)",
         quote(options.name), index, IndexKind::named(options.index).name);
  }
  if (options.evict && !evicts) {
    fail(Errc::kInvalidArgument,
         "the store {} was created without Options::evict (--evict); give the new store another "
         "name (--store)",
         quote(options.name));
  }
}

Catalog::Catalog(rdma::Connection& connection, const Root& root)
    : connection_{connection},
      hash_seed_{root.hash_seed()},
      table_{open_area(connection, "kv/catalogue",
                       entries_for(connection.membership().region_size) * sizeof(Layout))} {}

CatalogEntry Catalog::entry_of(std::size_t place, std::string_view name, std::uint64_t kind,
                               std::uint64_t cluster) const {
  const auto index = std::ranges::find(Indexes::all(), kind & ~kEvicts, [](const IndexKind& each) {
    return kind_word(each, false);
  });
  if (index == Indexes::all().end()) {
    fail(Errc::kIncompatible,
         "the store {} has an index that this program has not; use the one that created it",
         quote(name));
  }
  return {
      .name = std::string{name},
      .index = &*index,
      .evicts = (kind & kEvicts) != 0,
      .is_replica = cluster != 0,
      .number = static_cast<std::uint16_t>(place + 1),
      .hash_seed = cluster != 0 ? replica_seed(name, cluster) : Random{hash_seed_ + place}.next(),
      .entry = entry_at(place)};
}

CatalogEntry Catalog::open(const Options& options, std::uint64_t cluster) const {
  const IndexKind& wanted = IndexKind::named(trim(options.index).empty() ? "hash" : options.index);
  const std::uint64_t hash = hash_of(options.name, hash_seed_ + cluster) | 1;
  std::size_t place = scale_to(hash, size());
  for (std::size_t tried = 1;; ++tried, place = (place + 1) % size()) {
    const std::uint64_t found = options.create ? set_once(connection_, entry_at(place), hash)
                                               : rdma::read_word(connection_, entry_at(place));
    if (found == hash) break;
    if (found != 0 && tried < size()) continue;
    if (!options.create) report_missing(options.name);
    fail(Errc::kFull, "the memory node has its limit of {} stores; use fewer, or a larger node",
         size());
  }

  // The name is written before the kind, so that a client that sees the kind also finds the name.
  const rdma::RemoteAddress kind_at = entry_at(place) + offsetof(Layout, kind);
  const std::uint64_t own_kind = options.create ? kind_word(wanted, options.evict) : 0;
  const rdma::Name name{options.name};
  std::uint64_t kind = 0;
  rdma::Batch batch{connection_};
  batch.write(entry_at(place) + offsetof(Layout, name), bytes_of(name));
  if (cluster != 0) batch.write(entry_at(place) + offsetof(Layout, cluster), bytes_of(cluster));
  batch.compare_and_swap(kind_at, 0, own_kind, kind);
  batch.wait();
  if (kind == 0 && !options.create) report_missing(options.name);

  CatalogEntry catalog_entry = entry_of(place, options.name, kind != 0 ? kind : own_kind, cluster);
  check_store_suits(options, catalog_entry.index->name, catalog_entry.evicts);
  return catalog_entry;
}

void Catalog::report_missing(std::string_view name) const {
  std::string names;
  for (const CatalogEntry& each : list()) {
    if (!each.is_replica) add_with_comma(names, quote(each.name));
  }
  fail(Errc::kNotFound, "the memory node has no store {}; it has {}", quote(name),
       names.empty() ? "none" : names);
}

std::vector<CatalogEntry> Catalog::list() const {
  std::vector<std::uint64_t> kinds(size());
  rdma::Batch batch{connection_};
  for (std::size_t place = 0; place < size(); ++place) {
    batch.read(entry_at(place) + offsetof(Layout, kind), mutable_bytes_of(kinds[place]));
  }
  batch.wait();

  std::vector<CatalogEntry> entries;
  for (std::size_t place = 0; place < size(); ++place) {
    if (kinds[place] == 0) continue;
    rdma::Name name;
    rdma::read(connection_, entry_at(place) + offsetof(Layout, name), mutable_bytes_of(name));
    const std::uint64_t cluster =
        rdma::read_word(connection_, entry_at(place) + offsetof(Layout, cluster));
    entries.push_back(entry_of(place, name.view(), kinds[place], cluster));
  }
  std::ranges::sort(entries, {}, &CatalogEntry::name);
  return entries;
}

}  // namespace pippin::kv
