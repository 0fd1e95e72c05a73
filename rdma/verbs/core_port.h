#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "rdma/verbs/completion_queue.h"
#include "rdma/verbs/device/domain.h"
#include "sched/wait_list.h"

namespace pippin::rdma::verbs {

class Datagrams;

/// What all queue pairs of one core share on one port of a device: the thread domain, the
/// completion queue, and the pair for datagrams. The calls that create something park, cancellably,
/// and leave the core free while the device works.
class CorePort {
  struct Queue;

 public:
  class Receiver {
   public:
    virtual ~Receiver() = default;

    /// Is called by whoever polls the port. It must not park, nor open or close a pair.
    virtual void complete(const ibv_wc& completion) noexcept = 0;
  };

  /// A queue pair whose completions go to a `Receiver`. Once it is destroyed, the device touches
  /// none of the memory that it was given.
  class Pair {
   public:
    Pair(CorePort& port, Receiver& receiver, const PairShape& shape);
    Pair(const Pair&) = delete;
    Pair& operator=(const Pair&) = delete;
    ~Pair();

    ibv_qp& handle() const { return *pair_.handle; }
    std::uint32_t inline_limit() const { return pair_.inline_limit; }
    ibv_qp_ex* builder() const { return pair_.builder; }

   private:
    CorePort& port_;
    std::size_t completions_;
    Queue& queue_;
    QueuePair pair_;
  };

  /// The calling core's port for the one that `id` is bound to. Each user must keep such an
  /// identifier alive for as long as it holds the result.
  static std::shared_ptr<CorePort> of(runtime::Core& core, const rdma_cm_id& id);

  explicit CorePort(runtime::Core& core) : core_{core} {}

  runtime::Core& core() const { return core_; }
  const Domain& domain() const { return *domain_; }

  /// As `Domain::register_buffer`.
  Owned<ibv_mr> register_buffer(MutableBytes memory) const;

  /// Passes every waiting completion to its receiver, and returns whether there was any.
  bool poll() noexcept;

  /// Makes the next completion wake the core. Returns false if a completion is already waiting.
  bool prepare_to_sleep() noexcept;

 private:
  friend Datagrams;

  struct Queue {
    Queue(runtime::Core& core, ibv_context& device, std::size_t capacity)
        : completions{core, device, capacity}, room{capacity} {}

    CompletionQueue completions;
    std::size_t room;
  };

  Queue& reserve(std::size_t completions);

  runtime::Core& core_;
  sched::LocalMutex creating_{core_.scheduler()};
  std::optional<Domain> domain_;
  std::list<Queue> queues_;
  std::unordered_map<std::uint32_t, Receiver*> receivers_;  // By the number of their queue pairs.
  bool is_broken_ = false;

  sched::LocalMutex creating_datagrams_{core_.scheduler()};
  std::map<std::uint16_t, std::weak_ptr<Datagrams>> datagrams_;  // By the index of the partition.
};

}  // namespace pippin::rdma::verbs
