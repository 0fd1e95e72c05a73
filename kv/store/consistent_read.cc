#include "kv/store/consistent_read.h"

#include "kv/node/backend.h"
#include "sched/parallel_for.h"

namespace pippin::kv {
namespace {

/// Finds the state that one key had at the reader's moment.
class KeyReader {
 public:
  KeyReader(Backend& backend, Locker& locker, KeyState state)
      : backend_{backend}, locker_{locker}, key_{backend.key_of(state.key)}, known_{*state.seen} {}

  /// Call before the moment. An erasure stamp guards only an absence that was seen after it.
  void prepare() {
    if (known_.version != kAbsent) return;
    erasure_stamp_ = backend_.erasure_stamp(key_.text);
    known_ = locker_.look(key_.text, OnConflict::kWaitOnce, nullptr);
  }

  /// Call after the moment. Returns whether it has found the state. `stamps` may be null.
  bool read(const CommitStamps* stamps, CommitStamps::Stamp moment) {
    const auto entry_of = [&](const Locker::Seen& state) {
      return stamps != nullptr && state.version != kAbsent ? stamps->find(key_, state.version)
                                                           : std::nullopt;
    };
    std::optional<Locker::Seen> beneath;
    Locker::Seen latest = locker_.look(key_.text, OnConflict::kWaitOnce, &beneath);

    // The latest state was current after the moment, so it is the one if it was written before.
    if (latest.version == known_.version) return is_known_still_valid();
    const std::optional<StampEntry> entry = entry_of(latest);
    if (!entry || entry->stamp() <= moment) {
      known_ = std::move(latest);
      return entry.has_value();
    }
    // It was written afterwards, so the state that it has replaced lasted until after the moment.
    if (entry->previous() == known_.version) return is_known_still_valid();
    if (!beneath || entry->previous() != beneath->version) {
      known_ = std::move(latest);
      return false;
    }
    known_ = std::move(*beneath);
    const std::optional<StampEntry> earlier = entry_of(known_);
    return earlier && earlier->stamp() <= moment && !backend_.clock().has_passed(known_.expiry);
  }

 private:
  bool is_known_still_valid() const {
    return known_.version != kAbsent ? !backend_.clock().has_passed(known_.expiry)
                                     : erasure_stamp_ == backend_.erasure_stamp(key_.text);
  }

  Backend& backend_;
  Locker& locker_;
  Key key_;
  Locker::Seen& known_;  // A state that was written before the moment, until `read` replaces it.
  std::uint64_t erasure_stamp_ = 0;
};

}  // namespace

bool read_consistently(Backend& backend, Locker& locker, std::span<const KeyState> keys) {
  std::vector<KeyReader> readers;
  for (const KeyState& state : keys) readers.emplace_back(backend, locker, state);
  if (std::ranges::any_of(keys, [](const KeyState& one) { return one.seen->version == kAbsent; }))
    parallel_for(backend.scheduler(), readers.size(), [&](std::size_t i) { readers[i].prepare(); });

  CommitStamps* const stamps = locker.stamps();
  const auto moment = stamps != nullptr ? stamps->begin_read() : std::nullopt;
  bool are_consistent = true;
  parallel_for(backend.scheduler(), readers.size(), [&](std::size_t i) {
    if (!readers[i].read(moment ? stamps : nullptr, moment.value_or(0))) are_consistent = false;
  });
  return are_consistent;
}

}  // namespace pippin::kv
