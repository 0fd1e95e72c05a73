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
    known_ = locker_.look(key_.text, OnConflict::kWaitOnce);
  }

  /// Call after the moment. Returns whether it has found the state. `stamps` may be null.
  ///
  /// A state that was written before the moment is the one if it lasted until after the moment.
  /// That holds for the latest state, and for one that a later transaction has replaced.
  bool read(const CommitStamps* stamps, CommitStamps::Stamp moment) {
    if (locker_.is_in_place(known_)) return true;
    Locker::Seen latest = locker_.look(key_.text, OnConflict::kWaitOnce);
    std::optional<StampEntry> replacer;
    for (std::uint64_t version = latest.version; version != known_.version;) {
      const auto writer =
          stamps != nullptr && version != kAbsent ? stamps->find(key_, version) : std::nullopt;
      if (!writer || writer->stamp() <= moment) {
        known_ = std::move(latest);
        return writer && (!replacer || step_back(*replacer));
      }
      replacer = writer;
      version = writer->previous_version();
    }
    if (known_.version == kAbsent) return erasure_stamp_ == backend_.erasure_stamp(key_.text);
    if (is_live(known_)) return true;
    known_ = std::move(latest);
    return false;
  }

 private:
  bool is_live(const Locker::Seen& state) const {
    return !backend_.clock().has_passed(state.expiry);
  }

  bool step_back(const StampEntry& replacer) {
    std::optional<Locker::Seen> replaced = locker_.look_back(key_.text, replacer);
    if (!replaced || !is_live(*replaced)) return false;
    known_ = std::move(*replaced);
    return true;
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
