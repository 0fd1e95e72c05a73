#pragma once

#include <optional>
#include <string>

#include "kv/store/session.h"

// How the server's keys and values are encoded in the store. A plain string in database 0 is stored
// *bare*: exactly as `kv::Store` would store it. Any other key or value starts with magic bytes
// that no UTF-8 text starts with.
namespace pippin::serve {

using kv::Expiry;
using kv::Revision;

enum class Kind : std::uint8_t { kAbsent, kString, kHash };

/// The metadata that is stored in front of a value's bytes.
struct Envelope {
  // The marks of memcached's meta commands.
  static constexpr std::uint8_t kStale = 1;
  static constexpr std::uint8_t kWon = 2;

  bool operator==(const Envelope&) const = default;

  Kind kind = Kind::kString;
  std::uint8_t marks = 0;
  std::uint32_t flags = 0;  ///< The opaque flags that a memcached client stores with a value.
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

  /// Decodes only the kind and the expiry. Never throws, so that one value in an unknown format
  /// does not stop a scan.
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

[[gnu::always_inline]] inline bool is_stored_bare(std::string_view value,
                                                  const Envelope& envelope) {
  return envelope == Envelope{} && !starts_with_magic(value, kValueMagic);
}

/// Turns `value` into its stored form, by prepending the envelope unless the value is stored bare.
void wrap(std::string& value, const Envelope& envelope);

inline constexpr unsigned kDatabases = 16;

struct Name {
  /// Decodes a stored key. Returns nothing for a key in a later version of the format.
  static std::optional<Name> of(std::string_view stored);

  [[gnu::always_inline]] bool is_stored_bare() const {
    return database == 0 && !starts_with_magic(key, kKeyMagic);
  }

  /// The stored form of a key that is not stored bare.
  std::string prefixed() const;

  unsigned database = 0;
  std::string_view key;
};

}  // namespace pippin::serve
