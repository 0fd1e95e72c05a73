#include "server/entry.h"

#include "base/fail.h"

namespace pippin::serve {
namespace {

constexpr char kEntryVersion = 1;
constexpr std::size_t kEnvelopeSize = 10;  // The magic, the version, the kind, marks and flags.
constexpr std::size_t kPrefixSize = 5;     // The magic, the version and the database.

}  // namespace

void Entry::unwrap() {
  if (value.size() < kEnvelopeSize || value[3] != kEntryVersion ||
      (static_cast<Kind>(value[4]) != Kind::kString &&
       static_cast<Kind>(value[4]) != Kind::kHash)) {
    fail(Errc::kIncompatible,
         "the value {} is in a format that this server does not know; overwrite it, or use a later "
         "release",
         quote(value));
  }
  envelope = {static_cast<Kind>(value[4]), static_cast<std::uint8_t>(value[5]),
              load<std::uint32_t>(reinterpret_cast<const std::byte*>(&value[6]))};
  value.remove_prefix(kEnvelopeSize);
}

Entry Entry::outline_of(const kv::ValueView& view) {
  const bool is_hash = view.value.starts_with(kValueMagic) && view.value.size() >= kEnvelopeSize &&
                       static_cast<Kind>(view.value[4]) == Kind::kHash;
  const Kind kind = is_hash ? Kind::kHash : Kind::kString;
  return {.envelope = {view.is_present ? kind : Kind::kAbsent}, .expiry = view.expiry};
}

void wrap(std::string& value, const Envelope& envelope) {
  if (is_stored_bare(value, envelope)) return;
  std::string front{kValueMagic};
  front += {kEntryVersion, static_cast<char>(envelope.kind), static_cast<char>(envelope.marks)};
  front += as_text(bytes_of(envelope.flags));
  value.insert(0, front);
}

std::optional<Name> Name::of(std::string_view stored) {
  if (!stored.starts_with(kKeyMagic)) return Name{0, stored};
  if (stored.size() < kPrefixSize || stored[3] != kEntryVersion) return std::nullopt;
  const auto database = static_cast<std::uint8_t>(stored[4]);
  if (database >= kDatabases) return std::nullopt;
  return Name{database, stored.substr(kPrefixSize)};
}

std::string Name::prefixed() const {
  std::string stored{kKeyMagic};
  stored += {kEntryVersion, static_cast<char>(database)};
  return stored += key;
}

}  // namespace pippin::serve
