#pragma once

#include "kv/cluster/router.h"

namespace pippin::kv::cluster {

/// Goes through one store on one memory node, as a client like any other. It gives learners the
/// keys that the node is the primary of, removes what the node should not have, and clears away
/// what has expired or what dead clients have left. Calls park, and throw as a store's do.
class Mender {
 public:
  Mender(Router& router, Instance node) : router_{router}, node_{node} {}

  /// Does all that `epoch` asks of the node. Returns false if a later epoch has come.
  bool mend(std::uint64_t epoch) { return await_fence(epoch) && walk(epoch, /*is_patrol=*/false); }

  /// Only clears away, and takes little of the time. It stops if a later epoch comes.
  void patrol(std::uint64_t epoch) { walk(epoch, /*is_patrol=*/true); }

  std::uint64_t keys_tended() const { return keys_tended_; }

 private:
  enum class Task { kNone, kSettle, kResolve, kRemove };

  bool await_fence(std::uint64_t epoch);
  bool walk(std::uint64_t epoch, bool is_patrol);
  Task task_for(const Map& map, const Client& client, SlotWord word, RecordView record,
                bool is_patrol) const;
  void carry_out(Task task, const Key& key, std::uint64_t epoch);

  Router& router_;
  Instance node_;
  std::uint64_t keys_tended_ = 0;
};

}  // namespace pippin::kv::cluster
