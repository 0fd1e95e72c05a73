#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "kv/index/address_cache.h"
#include "kv/index/catalog.h"

namespace pippin::kv {

/// The other copies of a store in a cluster.
class Replicas {
 public:
  virtual ~Replicas() = default;

  /// Removes the key's record with this version from every copy, without allocating. Returns
  /// whether it did. Call without a `Pin`, from within a cluster operation. Parks.
  virtual bool remove_everywhere(const Key& key, std::uint64_t version) = 0;
};

/// The defaults suit a client that only walks a store, and must not create anything.
struct ContextOptions {
  /// The capacity with which to create a fixed-size index, if it does not exist yet. Without a
  /// value, the index is not created.
  std::optional<std::uint64_t> keys{};
  std::size_t index_cache_bytes = kMiB;
  std::size_t address_cache_bytes = 0;

  /// Whether a blind write that loses its CAS to a blind overwrite is absorbed (counts as done)
  /// instead of being retried.
  bool absorbs = false;
  Replicas* replicas = nullptr;
};

/// All that one core needs to work on one store of one memory node. Indexes, look-ups, writes,
/// policies and the garbage collector each take a reference to it.
struct Context {
  /// Opens the store's index. Parks.
  Context(rdma::Connection& its_connection, Heap& its_heap, Statistics& its_counters,
          CatalogEntry its_store, const ContextOptions& its_options = {})
      : connection{its_connection},
        heap{its_heap},
        counters{its_counters},
        store{std::move(its_store)},
        options{its_options},
        index{store.index->open(*this)},
        mapped_homes{connection.is_mapped() ? index->homes() : nullptr},
        addresses{connection, heap, counters, has_use_for_cache() ? options.address_cache_bytes : 0,
                  index->is_hashed()} {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const StoreClock& clock() const { return heap.root().clock(); }
  /// A cache saves nothing if the index finds a slot as cheaply as the cache would.
  bool has_use_for_cache() const {
    return !index->dedicates_slots() && !(index->is_hashed() && connection.traits().is_local);
  }

  Key key_of(std::string_view text) const { return {text, store.hash_seed}; }

  rdma::Connection& connection;
  Heap& heap;
  Statistics& counters;
  const CatalogEntry store;
  const ContextOptions options;
  const std::unique_ptr<Index> index;
  HomeBuckets* const mapped_homes;  ///< Null unless the index has them, and the region is mapped.
  AddressCache addresses;

  /// Scratch space for a batch of writes. Each `modify` reads one string and writes the other.
  std::array<std::string, 2> edited_values{};
};

}  // namespace pippin::kv
