#include <pippin/kv/typed.h>

#include "base/bytes.h"
#include "base/fail.h"
#include "base/hash.h"

namespace pippin::kv {
namespace {

constexpr std::uint64_t kTypedMagic = 0x54'50'f0;  // F0 'P' 'T', with which no UTF-8 text begins.
constexpr std::uint64_t kTypedVersion = 1;

}  // namespace

// The hash leaves out `rpc::Added` fields, so that every version of a type has the same stamp.
TypeStamp::TypeStamp(std::string fingerprint)
    : fingerprint_{std::move(fingerprint)},
      word_{kTypedMagic | kTypedVersion << 24 |
            hash_of(rpc::wire::without_added_fields(fingerprint_)) << 32} {}

std::span<std::byte> TypeStamp::begin(std::string& value, std::size_t size) const {
  value.resize(kSize + size);
  std::memcpy(value.data(), &word_, kSize);
  return std::as_writable_bytes(std::span{value}).subspan(kSize);
}

std::span<const std::byte> TypeStamp::contents_of(std::string_view value) const {
  const Bytes bytes = std::as_bytes(std::span{value});
  const std::uint64_t found = bytes.size() >= kSize ? load<std::uint64_t>(bytes.data()) : 0;
  if (found == word_) [[likely]]
    return bytes.subspan(kSize);
  if ((found & 0xff'ff'ff) != kTypedMagic) {
    fail(Errc::kIncompatible, "the value {} was not written through kv::Typed; read it as bytes",
         quote(value));
  }
  if (const std::uint64_t version = found >> 24 & 0xff; version != kTypedVersion) {
    fail(Errc::kIncompatible, "a typed value has version {} of the format; use a later release",
         version);
  }
  fail(Errc::kIncompatible,
       "a value was written as another type than {}; read it as that, and add fields as rpc::Added",
       quote(fingerprint_));
}

}  // namespace pippin::kv
