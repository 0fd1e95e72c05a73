#include "kv/format/lock_record.h"

#include <algorithm>

#include <pippin/rpc/serialize.h>
#include <pippin/size.h>

namespace pippin::kv::cluster {
namespace {

/// Stands where other lock records have their random `attempt`.
constexpr std::string_view kOldValueFirst = "PIPNLOCK";

}  // namespace

LockRecord LockRecord::in(const std::string& stored) {
  const Bytes bytes = std::as_bytes(std::span{stored});
  constexpr std::size_t kHead = kOldValueFirst.size() + sizeof(std::uint64_t);
  if (stored.size() < kHead || !stored.starts_with(kOldValueFirst))
    return rpc::decode<LockRecord>(bytes);
  const std::string_view old_value =
      as_text(bytes).substr(kHead, load<std::uint64_t>(&bytes[kOldValueFirst.size()]));
  auto lock = rpc::decode<LockRecord>(bytes.subspan(kHead + old_value.size()));
  lock.old_value = old_value;
  return lock;
}

LockRecord LockRecord::in(const std::string& stored, LockState state) {
  LockRecord lock = in(stored);
  if (state == LockState::kPending || state == LockState::kAborted) lock.changes.clear();
  if (state != LockState::kErased) return lock;
  const auto place = std::ranges::lower_bound(lock.changes, lock.primary_key, {}, &Change::key);
  *(lock.change_of(lock.primary_key) != nullptr ? place : lock.changes.emplace(place)) = {
      lock.primary_key, std::nullopt};
  return lock;
}

std::string LockRecord::to_bytes() const {
  constexpr std::size_t kFieldsOfAChange = 17;
  constexpr std::size_t kOtherFields = 64 + kMaxKeySize;
  std::size_t written = 0;
  for (const Change& change : changes)
    written += change.key.size() + change.value.value_or("").size() + kFieldsOfAChange;
  if (written > kMaxValueSize || written + old_value.size() + kOtherFields > kMaxRecordValue) {
    fail(Errc::kInvalidArgument,
         "in a cluster, a transaction may write just under {}, or {} together with one value that "
         "it replaces; this one writes {} and replaces {}, so split it",
         format_size(kMaxValueSize), format_size(kMaxRecordValue), format_size(written),
         format_size(old_value.size()));
  }
  if (written + old_value.size() <= kMaxValueSize) return std::string{as_text(rpc::encode(*this))};

  LockRecord rest = *this;
  rest.old_value = {};
  const std::uint64_t size = old_value.size();
  return fmt::format("{}{}{}{}", kOldValueFirst, as_text(bytes_of(size)), old_value,
                     as_text(rpc::encode(rest)));
}

}  // namespace pippin::kv::cluster
