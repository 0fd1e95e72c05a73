#pragma once

#include <functional>

#include "base/mapping.h"
#include "fs/log.h"
#include "fs/protocol.h"
#include "rdma/sim/memory_node.h"
#include "sched/wait_list.h"

namespace pippin::fs {

/// A client's session with its agent: the client's log, its RPCs, and the time until which its
/// leases are valid. Once anything fails, the session is lost, and every call throws `EIO`. Calls
/// park.
class Session {
 public:
  using OnRecall = std::function<void(const std::vector<Release>&)>;

  /// `on_recall` must not park.
  Session(std::string_view url, const Options& options, const Credentials& credentials,
          OnRecall on_recall);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  SessionId id() const { return joined_.session; }
  std::uint32_t block_count() const { return joined_.blocks; }
  LogWriter& log() { return *log_; }

  /// The agent's `blocks` file, mapped read-only, if the agent is on this host; otherwise empty.
  Bytes shared_area() const { return shared_area_.bytes(); }

  template <class Request, class Response>
  Response call(const rpc::Method<Request, Response>& method, const Request& request,
                Deadline deadline = {}) {
    check();
    try {
      return call_unless(is_lost_, [&] { return *agent_->call(method, request, deadline); });
    } catch (const Error& error) {
      lose(error.what());
    }
    report_loss();
  }

  /// Parks until the leases are renewed. Returns at once while they are valid.
  void await_validity() {
    if (scheduler_.now() >= valid_until_) [[unlikely]]
      await_renewal();
  }

  /// Returns once the log up to `position` is on every replica's disk.
  void flush(std::uint64_t position);

  /// Runs `work` on a fiber of the session, so that cancelling the caller does not cut it short.
  /// Callers of `wait` are woken when it ends.
  void in_background(std::function<void()> work);

  /// Parks, cancellably, until something has happened in the background.
  void wait();

  /// Asks the agent to publish the log and end the session. Failures are ignored.
  void leave() noexcept;

 private:
  explicit Session(OnRecall on_recall) : on_recall_{std::move(on_recall)} {}

  std::string serve_log(const Url& agent, const Options& options);
  void map_shared_area();
  void watch();
  void await_renewal();
  void lose(std::string_view why);
  void check() const {
    if (is_lost_.is_set()) report_loss();
  }
  [[noreturn]] void report_loss() const;

  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  OnRecall on_recall_;
  std::optional<LogWriter> log_;
  std::optional<rpc::Client> agent_;
  Joined joined_;
  Mapping shared_area_;
  Time valid_until_{};
  Event is_lost_;
  std::string why_lost_;
  sched::WaitList waiting_{scheduler_};
  sched::FiberSet helpers_;
  sched::FiberSet log_node_;
};

}  // namespace pippin::fs
