#pragma once

#include <string>
#include <vector>

#include "kv/format/catalog_layout.h"
#include "kv/format/root.h"
#include "kv/index/index.h"

namespace pippin::kv {

/// The catalog's description of one store on a memory node.
struct CatalogEntry {
  using Layout = CatalogLayout;

  rdma::RemoteAddress expiring_writes() const { return entry + offsetof(Layout, expiring_writes); }
  rdma::RemoteAddress swept_writes() const { return entry + offsetof(Layout, swept_writes); }
  rdma::RemoteAddress next_sweep() const { return entry + offsetof(Layout, next_sweep); }
  rdma::RemoteAddress bytes_written() const { return entry + offsetof(Layout, bytes_written); }
  rdma::RemoteAddress index_words() const { return entry + offsetof(Layout, index); }

  std::string name;
  const IndexKind* index = nullptr;
  bool evicts = false;
  bool is_replica = false;
  std::uint16_t number = 0;  ///< The entry's position in the catalog, counted from 1.
  std::uint64_t hash_seed = 0;
  rdma::RemoteAddress entry;
};

/// The named stores of a memory node: a fixed table that is only ever added to. Calls park.
class Catalog {
 public:
  Catalog(rdma::Connection& connection, const Root& root);

  /// Finds the store that `options` names, or creates it. Throws if an existing store does not
  /// match `options`. The replicas of a `cluster` have a namespace separate from the node's own
  /// stores.
  CatalogEntry open(const Options& options, std::uint64_t cluster = 0) const;

  /// Throws `Errc::kIncompatible` if a store has an index type that this program does not know.
  std::vector<CatalogEntry> list() const;

 private:
  std::size_t size() const { return table_.size / sizeof(CatalogEntry::Layout); }
  rdma::RemoteAddress entry_at(std::size_t place) const {
    return table_.start + place * sizeof(CatalogEntry::Layout);
  }
  CatalogEntry entry_of(std::size_t place, std::string_view name, std::uint64_t kind,
                        std::uint64_t cluster) const;
  [[noreturn]] void report_missing(std::string_view name) const;

  rdma::Connection& connection_;
  std::uint64_t hash_seed_;
  rdma::Extent table_;
};

/// The hash seed of a store in a cluster, which is the same on every replica.
inline std::uint64_t replica_seed(std::string_view store, std::uint64_t cluster) {
  return hash_of(store, cluster);
}

/// Throws `Errc::kInvalidArgument` unless `options` agree with what a store was created with.
void check_store_suits(const Options& options, std::string_view index, bool evicts);

/// Throws `Errc::kInvalidArgument` unless a store may have this name.
void check_store_name(std::string_view name);

}  // namespace pippin::kv
