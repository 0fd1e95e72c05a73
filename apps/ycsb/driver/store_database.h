#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <pippin/kv/store.h>

#include "apps/ycsb/driver/result.h"
#include "apps/ycsb/workload/key_names.h"
#include "apps/ycsb/workload/records.h"

namespace pippin::ycsb {

/// Pippin's store as a `Database`.
struct StoreDatabase {
  kv::Store store;
  const Records& records;

  /// How many leading bytes to strip from a key: the text prefix, if the index takes only integers.
  std::size_t dropped = store.description().integer_keys ? kKeyPrefix.size() : 0;

  std::string_view stored(std::string_view key) const {
    key.remove_prefix(dropped);
    return key;
  }

  bool read(std::string_view key, std::string& value) const {
    return store.get(stored(key), value);
  }

  void insert(std::string_view key, std::string_view value) const { store.put(stored(key), value); }

  bool update(std::string_view key, std::string_view value) const {
    return store.update(stored(key), value);
  }

  template <class Visit>
  void scan(std::string_view from, std::size_t count, Visit visit) const {
    // The prefix excludes the keys that a `Team` stores next to the records.
    store.scan(
        {.prefix = kKeyPrefix, .from = from, .limit = count},
        [&](std::string_view key, std::string_view value) { return visit(key, value), true; });
  }

  Outcome update_field(std::string_view key, const FieldUpdate& update) const {
    bool found = false;
    const bool changed =
        store.modify(stored(key), [&](std::optional<std::string_view> old, std::string& next) {
          found = old.has_value();
          return old && records.apply(update, *old, next);
        });
    if (changed) return Outcome::kOk;
    return found ? Outcome::kWrongData : Outcome::kMiss;
  }
};

}  // namespace pippin::ycsb
