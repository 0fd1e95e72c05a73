#pragma once

#include "server/entry.h"

namespace pippin::serve {

/// An unconditional write of a string.
struct Put {
  std::string_view value;
  Envelope envelope{};
  Expiry expiry = 0;
};

/// A `kv::StoreSession` that presents values as `Entry`, with their kind and flags decoded. Keys
/// are in their stored form, including the prefix of their database.
class Keyspace : public kv::StoreSession {
 public:
  /// May run more than once. `next` starts empty, and must be left in its stored form (see `wrap`).
  using Revise = FunctionRef<Revision(const Entry& old, std::string& next, Expiry& expiry)>;

  /// Receives a stored key and the `Entry::outline_of` its value. May park.
  using Visit = FunctionRef<void(std::string_view stored, const Entry& entry)>;

  using StoreSession::StoreSession;

  template <class Take>
  void read(std::string_view key, Take take) {
    get(key, [&](const kv::ValueView& view) { take(Entry::of(view)); });
  }

  /// As `get_together`.
  void read_together(std::span<const std::string_view> keys,
                     FunctionRef<void(std::size_t index, const Entry&)> take) {
    get_together(keys,
                 [take](std::size_t i, const kv::ValueView& found) { take(i, Entry::of(found)); });
  }

  void put(std::string_view key, const Put& put) {
    const auto& [value, envelope, expiry] = put;
    if (is_stored_bare(value, envelope)) [[likely]]
      return set(key, value, expiry);
    std::string stored{value};
    wrap(stored, envelope);
    set(key, stored, expiry);
  }

  void revise(std::string_view key, Revise revise) {
    modify(key, [revise](const kv::ValueView& old, std::string& next, Expiry& expiry) {
      return revise(Entry::of(old), next, expiry);
    });
  }

  /// As `visit_some` and `visit_all`.
  std::uint64_t scan(std::uint64_t cursor, std::size_t count, Visit visit) {
    return visit_some(cursor, count, [visit](std::string_view key, const kv::ValueView& found) {
      visit(key, Entry::outline_of(found));
    });
  }
  void for_each(Visit visit) {
    visit_all([visit](std::string_view key, const kv::ValueView& found) {
      visit(key, Entry::outline_of(found));
    });
  }

  /// Erases the keys of one database, or of all databases if none is given.
  void flush(std::optional<unsigned> database) {
    erase_if([database](std::string_view key) {
      const std::optional<Name> name = Name::of(key);
      return name && name->database == database.value_or(name->database);
    });
  }
};

}  // namespace pippin::serve
