#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "base/mapping.h"
#include "rdma/verbs/completion_queue.h"
#include "rdma/verbs/domain.h"
#include "rpc/core_context.h"

namespace pippin::rpc {

/// What a core's links on one port of an RDMA device share: a completion queue, a receive queue
/// with its buffers, and the registrations of regions.
class Port final : Polled {
 public:
  static constexpr std::size_t kBufferSize = 8 * kKiB;

  /// A `wr_id` of at least this names a buffer of the shared receive queue. Links use lower values.
  static constexpr std::uint64_t kFirstBuffer = 16;

  /// The most requests of one link that can complete at once.
  static constexpr std::size_t kRequestsPerLink = 48;

  class User {
   public:
    virtual ~User() = default;

    /// Must not park. The user must `recycle` each completion from the shared receive queue.
    virtual void complete(const ibv_wc& completion) noexcept = 0;
  };

  /// A region that stays mapped and registered while this exists.
  struct Registration {
    std::shared_ptr<const Mapping> region;
    rdma::verbs::Owned<ibv_mr> handle;
  };

  /// The core's `Port` for the port that `id` is bound to. Each user must keep such an identifier
  /// alive for as long as it holds the `Port`.
  static std::shared_ptr<Port> of(CoreContext& context, const rdma_cm_id& id);

  Port(CoreContext& context, const rdma_cm_id& id);

  const rdma::verbs::Domain& domain() const { return domain_; }
  std::size_t most_segments() const { return most_segments_; }

  /// Creates a queue pair that receives from the shared queue if `shares_receives`, and otherwise
  /// has its own receive queue of depth 1.
  rdma::verbs::QueuePair open_queue_pair(User& user, std::uint32_t sends, bool shares_receives);

  /// Afterwards the device touches none of the memory that the pair was given.
  void close(rdma::verbs::QueuePair& pair) noexcept;

  Bytes contents_of(const ibv_wc& completion) const;
  void recycle(const ibv_wc& completion) noexcept { offer(completion.wr_id); }

  /// The registration of the region that contains all of `bytes`, or null if no region does.
  /// Registers the region on first use, and throws `Errc::kUnavailable` if that fails.
  std::shared_ptr<const Registration> registration_of(Bytes bytes);

  bool poll() noexcept override;

 private:
  static constexpr std::size_t kBuffers = 128;

  struct KnownRegion {
    std::size_t size;
    std::weak_ptr<const Mapping> region;
    std::shared_ptr<const Registration> registration;
  };

  bool prepare_to_sleep() noexcept override { return completions_.prepare_to_sleep(); }
  void offer(std::uint64_t buffer) noexcept;
  void follow_regions();

  rdma::verbs::Domain domain_;
  std::size_t most_segments_;
  rdma::verbs::CompletionQueue completions_;
  Mapping buffers_;
  rdma::verbs::Owned<ibv_mr> buffers_handle_;
  rdma::verbs::Owned<ibv_srq> receives_;
  std::unordered_map<std::uint32_t, User*> users_;  // By the number of their queue pairs.
  std::map<const std::byte*, KnownRegion> regions_;
  std::uint64_t regions_version_ = 0;
};

}  // namespace pippin::rpc
