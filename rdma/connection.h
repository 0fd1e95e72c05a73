#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include <pippin/error.h>
#include <pippin/histogram.h>

#include "rdma/buffer_pool.h"
#include "rdma/fabric.h"
#include "rdma/messenger.h"
#include "sched/wait_list.h"

namespace pippin::rdma {

/// One core's connection to one memory node. All the core's fibers queue their verbs here, through
/// `Batch`, and the loop sends whatever has gathered with one doorbell.
///
/// Verbs are numbered as they are queued, and complete in that order:
/// `completed_ <= submitted_ <= queued_ <= completed_ + depth_`.
class Connection final : public runtime::Service {
 public:
  struct Counters {
    std::array<std::uint64_t, kOpcodes> verbs{};
    Histogram doorbell_sizes;
  };

  /// Parks, cancellably.
  Connection(runtime::Core& core, std::shared_ptr<Fabric> fabric, const Options& options);
  ~Connection() override;

  runtime::Core& core() const { return core_; }
  sched::Scheduler& scheduler() const { return scheduler_; }
  const Membership& membership() const { return membership_; }
  const Transport::Traits& traits() const { return traits_; }
  const Counters& counters() const { return counters_; }
  BufferPool& buffers() { return buffers_; }
  Messenger& messenger() { return messenger_; }

  /// Asks the node's CPU. Parks.
  NodeReply ask(const NodeRequest& request) { return transport_->node().ask(request); }

  /// Once the connection has failed, every verb throws `Errc::kConnectionLost`.
  bool has_failed() const { return failure_.has_value(); }

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  friend class Batch;

  void wait_for_room();
  void complete(std::size_t count);
  void break_down(const std::exception& cause) noexcept;

  std::uint64_t queued_ = 0;
  std::uint64_t room_until_ = 0;  // `completed_ + depth_`, or less to send all to the slow path.
  std::uint64_t submitted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t depth_;
  std::uint64_t doorbell_batch_;
  std::vector<Verb> ring_;
  std::uint64_t mask_;
  sched::Scheduler& scheduler_;

  runtime::Core& core_;
  std::shared_ptr<Fabric> fabric_;
  std::unique_ptr<Transport> transport_;
  Transport::Traits traits_;
  Membership membership_;
  Counters counters_;
  BufferPool buffers_;
  Messenger messenger_;
  sched::WaitList waiting_for_room_;
  std::optional<Error> failure_;
};

}  // namespace pippin::rdma
