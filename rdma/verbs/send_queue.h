#pragma once

#include <string>
#include <vector>

#include "base/mapping.h"
#include "rdma/verb.h"
#include "rdma/verbs/completion_queue.h"
#include "rdma/verbs/domain.h"
#include "rdma/verbs/watchdog.h"

namespace pippin::rdma::verbs {

/// A core's reliable queue pair to a memory node: turns verbs into work requests, and completions
/// into a count.
///
/// Verb `n` uses slot `n` of a ring. Each slot has a work request, permanently chained to the next
/// slot's, and a registered bounce area. The device touches the caller's memory only in a long
/// transfer. Any other verb's bytes are inlined or copied at `submit`, or copied back at `reap`.
class SendQueue {
 public:
  /// `url` names the node in error messages. The caller must still connect the queue pair.
  SendQueue(runtime::Core& core, const Domain& domain, const RemoteRegion& region,
            const Options& options, std::string url);

  ibv_qp& queue_pair() const { return *queue_pair_.handle; }

  /// Tries the atomics on a word that nobody else uses, and learns the byte order of their results.
  /// Call before any other verb. Parks, cancellably.
  void try_atomics(RemoteAddress word);

  // As in `Transport`.
  void submit(Doorbell verbs);
  std::size_t reap();
  void register_memory(MutableBytes memory);
  bool prepare_to_sleep() noexcept;

 private:
  struct Slot {
    ibv_send_wr request;
    ibv_sge local;
    std::byte* result;  ///< Where the bounce area is copied on completion, if anywhere.
  };

  Slot& slot(std::uint64_t verb) { return slots_[verb & mask_]; }
  std::byte* bounce_area(const Slot& slot) const;
  void describe(const Verb& verb, Slot& slot) const;
  void place_local_bytes(const Verb& verb, Slot& slot) const;
  std::uint32_t key_of(const Verb& verb) const;
  void deliver_result(const Slot& slot) const;
  [[noreturn]] void lose(std::string_view why) const;

  std::uint64_t submitted_ = 0;
  std::uint64_t reaped_ = 0;
  std::vector<Slot> slots_;
  std::uint64_t mask_;
  RemoteRegion region_;
  bool results_are_swapped_ = false;

  runtime::Core& core_;
  const Domain& domain_;
  std::string url_;
  std::chrono::milliseconds timeout_;
  Watchdog watchdog_;
  Mapping bounce_;
  Owned<ibv_mr> bounce_region_;
  std::vector<Owned<ibv_mr>> buffers_;  // By address.
  CompletionQueue completions_;
  // Declared last so that it is destroyed first, which stops the device from using the buffers.
  QueuePair queue_pair_;
};

}  // namespace pippin::rdma::verbs
