#pragma once

#include "fs/agent/catch_up.h"

namespace pippin::fs {

/// Chain replication. The head numbers the records. Each link applies a record, forwards it while
/// writing it to disk, and replies once this link and all later links have the record on disk.
///
/// A *round* is a period without any failure. The head opens a round by having each link in turn
/// catch up with its predecessor, so no record is ever sent twice. A link accepts only records of
/// its current round, which fences a former head. Calls park, and throw `Errc::kUnavailable` if
/// there is no round or the round ends.
class Relay {
 public:
  Relay(Replica& replica, ChainPeers& peers, runtime::StageFigures& figures)
      : replica_{replica}, peers_{peers}, figures_{figures} {}

  void offer(rpc::Handlers& handlers);

  // For the head.

  void open_round();
  bool is_leading() const { return round_ && round_->is_open; }
  void check_leading() const;

  /// Applies the record before parking for the first time, and throws as `State::apply` does.
  /// Returns once every link has the record.
  void commit(Record record, std::shared_ptr<Payload> payload = {});

  /// For an agent outside the chain: copies nearly all data from the last complete link.
  void catch_up_as_spare();

  /// Never parks.
  void end_round();

  /// The latest chain version in which this agent has caught up as a link.
  std::uint64_t formed() const { return formed_; }

  /// Parks, cancellably, until a record is applied or the round ends; or until `deadline`.
  void await_news(Time deadline = sched::kNever) { news_.wait_cancellably(deadline); }
  void announce() { news_.wake_all(); }

  void report(runtime::Metrics& metrics) const;

 private:
  struct Form {
    std::uint64_t chain_version = 0;
    std::uint64_t round = 0;
  };

  struct Forwarded {
    std::uint64_t round = 0;
    std::uint64_t number = 0;
    Record record;
    Payload::Wire payload;
  };

  struct Transfer {
    Forwarded forwarded;
    std::shared_ptr<Payload> payload;  ///< Owns the bytes that `forwarded` points into.
  };

  struct Round {
    std::uint64_t id = 0;
    std::uint64_t records = 0;
    bool is_open = false;
    std::optional<runtime::Pipeline<Transfer>> onward{};  ///< Forwards records. The tail has none.
  };

  inline static const rpc::Method<Form> kForm{"fs.chain.form"};
  inline static const rpc::Method<Forwarded> kForward{"fs.chain.pass"};

  void form(const Form& form);
  void take(Forwarded& forwarded);
  void enter(Record record, std::shared_ptr<Payload> payload);

  Replica& replica_;
  ChainPeers& peers_;
  runtime::StageFigures& figures_;
  Mutex catching_up_;
  std::uint64_t formed_ = 0;
  CatchUpFigures caught_up_;
  std::uint64_t plain_bytes_ = 0;
  std::uint64_t wire_bytes_ = 0;
  sched::WaitList news_{sched::Scheduler::here()};
  std::shared_ptr<Round> round_;
  std::vector<std::shared_ptr<Round>> ended_;  // Kept for later, because destroying a round parks.
};

}  // namespace pippin::fs
