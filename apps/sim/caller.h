#pragma once

#include "apps/check/history.h"
#include "kv/client.h"

namespace pippin::sim {

/// Makes calls on a store, each write with a value of its own, and adds them to a history. All its
/// cores must be in one thread.
class Caller {
 public:
  enum class Reply {
    kAnswered,
    kRefused,  ///< For want of memory, and without effect.
    kDisconnected,
  };

  /// Throws if the store fails in any other way, or gives back bytes that nobody wrote.
  Reply call(kv::Client& client, std::uint64_t number, kv::Operation operation,
             const std::string& key, std::size_t padding = 0);

  check::History& history() { return history_; }

 private:
  check::History history_;
  std::uint64_t writes_ = 0;
  check::Moment events_ = 0;  // Finer than the clock, on which many calls tie.
};

}  // namespace pippin::sim
