#pragma once

#include <string>

#include <pippin/kv/store.h>
#include <pippin/runtime/runtime.h>
#include <pippin/sched/fiber.h>

#include "base/bytes.h"
#include "base/fail.h"
#include "base/random.h"

// Tables of plain rows on the store, for the benchmarks of transactions.
namespace pippin::bench {

/// A row's table, then its primary key.
struct RowKey {
  static RowKey in(std::string_view text) {
    return load<RowKey>(std::as_bytes(std::span{text}).data());
  }
  std::string text() const { return std::string{as_text(bytes_of(*this))}; }

  std::uint8_t table = 0;
  std::uint8_t part = 0;
  std::uint16_t site = 0;
  std::uint32_t id = 0;
  std::uint32_t line = 0;
};

template <class Row>
std::string_view value_of(const Row& row) {
  return {reinterpret_cast<const char*>(&row), sizeof row};
}

/// Decodes a row. Throws `Errc::kCorrupt` if `value` is absent or has the wrong size.
template <class Row>
Row row_in(std::optional<std::string_view> value) {
  if (!value || value->size() != sizeof(Row)) {
    fail(Errc::kCorrupt, "a row is missing or damaged; let nothing else use the benchmark's store");
  }
  Row row;
  std::memcpy(static_cast<void*>(&row), value->data(), sizeof row);
  return row;
}

template <class Row>
Row get_row(kv::Transaction& transaction, const RowKey& key) {
  return row_in<Row>(transaction.get(key.text()));
}

template <class Row>
void put_row(kv::Transaction& transaction, const RowKey& key, const Row& row) {
  transaction.put(key.text(), value_of(row));
}

/// Reads a row, lets `change` work on it, and writes and returns it.
template <class Row, class Change>
Row change_row(kv::Transaction& transaction, const RowKey& key, Change change) {
  Row row = get_row<Row>(transaction, key);
  change(row);
  put_row(transaction, key, row);
  return row;
}

/// From `least` to `most`, both included.
inline std::uint32_t between(Random& random, std::uint32_t least, std::uint32_t most) {
  return least + static_cast<std::uint32_t>(random.below(most - least + 1));
}

/// The skewed choice that TPC-C and TATP both call NURand.
inline std::uint32_t skewed(Random& random, std::uint32_t mask, std::uint32_t least,
                            std::uint32_t most, std::uint32_t offset = 0) {
  const std::uint32_t bits = between(random, 0, mask);
  return ((bits | between(random, least, most)) + offset) % (most - least + 1) + least;
}

/// Calls `load(i, random)` for each `i` below `count`, on many fibers of every core.
inline void load_each(std::uint64_t count, FunctionRef<void(std::uint32_t, Random&)> load) {
  constexpr int kLoadersPerCore = 32;
  on_each_core([&] {
    std::uint64_t next = this_core();
    FiberGroup loaders{OnFailure::kCancelOthers};
    for (int i = 0; i < kLoadersPerCore; ++i) {
      loaders.spawn([&] {
        while (next < count) {
          Random random{next};
          load(static_cast<std::uint32_t>(std::exchange(next, next + core_count())), random);
        }
      });
    }
    loaders.join();
  });
}

/// A database and its mix of transactions. All cores share one instance.
class Database {
 public:
  virtual ~Database() = default;

  /// The approximate size of the rows once they are loaded.
  virtual std::uint64_t size_in_bytes() const = 0;

  virtual void load(const kv::Store& store) = 0;

  /// Draws one transaction, and performs it.
  virtual void transact(const kv::Store& store, std::uint32_t client, Random& random) = 0;

  /// Throws `Errc::kCorrupt`, naming the condition that does not hold.
  virtual void check(const kv::Store& store) const = 0;
};

std::unique_ptr<Database> make_tpcc(std::uint16_t warehouses);
std::unique_ptr<Database> make_tatp(std::uint32_t subscribers);
std::unique_ptr<Database> make_bank(std::uint32_t accounts);

}  // namespace pippin::bench
