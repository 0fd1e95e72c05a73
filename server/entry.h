#pragma once

#include <optional>
#include <string>

#include "kv/store/session.h"

// How the servers' keys and values lie in the store. A plain string of database 0 lies bare, as
// `kv::Store` has it. All else starts with bytes that no UTF-8 text does.
namespace pippin::serve {

using kv::Expiry;
using kv::Revision;

enum class Kind : std::uint8_t { kAbsent, kString, kHash };

/// What a value has beside its bytes.
struct Envelope {
  // The marks of memcached's meta commands.
  static constexpr std::uint8_t kStale = 1;
  static constexpr std::uint8_t kWon = 2;

  bool operator==(const Envelope&) const = default;

  Kind kind = Kind::kString;
  std::uint8_t marks = 0;
  std::uint32_t flags = 0;  ///< A memcached client's own.
};

inline constexpr std::string_view kValueMagic = "\xF0PS";
inline constexpr std::string_view kKeyMagic = "\xF0PD";

[[gnu::always_inline]] inline bool starts_with_magic(std::string_view text,
                                                     std::string_view magic) {
  return !text.empty() && text[0] == magic[0] && text.starts_with(magic);
}

/// What a key holds, as a client sees it.
struct Entry {
  /// Throws `Errc::kIncompatible` for an envelope of a later version.
  [[gnu::always_inline]] static Entry of(const kv::ValueView& view) {
    Entry entry{
        {view.is_present ? Kind::kString : Kind::kAbsent}, view.value, view.expiry, view.version};
    if (starts_with_magic(view.value, kValueMagic)) [[unlikely]]
      entry.unwrap();
    return entry;
  }

  /// Only the kind and the expiry. It never throws, so that one odd value stops no walk.
  static Entry outline_of(const kv::ValueView& view);

  explicit operator bool() const { return envelope.kind != Kind::kAbsent; }
  bool is_string() const { return envelope.kind == Kind::kString; }

  Envelope envelope{Kind::kAbsent};
  std::string_view value{};
  Expiry expiry = 0;
  std::uint64_t version = kv::kAbsent;

 private:
  void unwrap();
};

[[gnu::always_inline]] inline bool lies_bare(std::string_view value, const Envelope& envelope) {
  return envelope == Envelope{} && !starts_with_magic(value, kValueMagic);
}

/// Makes of a value what the store is to hold.
void wrap(std::string& value, const Envelope& envelope);

inline constexpr unsigned kDatabases = 16;

struct Name {
  /// None for a key of a later version.
  static std::optional<Name> of(std::string_view stored);

  [[gnu::always_inline]] bool lies_bare() const {
    return database == 0 && !starts_with_magic(key, kKeyMagic);
  }

  /// What the store calls it, unless it lies bare.
  std::string prefixed() const;

  unsigned database = 0;
  std::string_view key;
};

}  // namespace pippin::serve
