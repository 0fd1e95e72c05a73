#pragma once

#include "rpc/connection.h"
#include "rpc/credits.h"

namespace pippin::rpc {

/// One call, on its caller's stack.
struct PendingCall {
  const Signature& method;
  const Outgoing& request;
  Meter& meter;
  Time began;
  Time deadline;
};

/// The client's end, which the fibers of a core share.
class ClientConnection final : Connection {
 public:
  ClientConnection(CoreContext& context, std::unique_ptr<Link> link, std::size_t copy_below);

  /// Fails the calls in flight, and parks until their callers have left.
  ~ClientConnection() override;

  /// Parks until the server has said what it offers.
  void open(Time deadline);

  bool takes_calls() const { return !ending() && !dismissed_; }

  /// Parks until it is lost, or the server has dismissed it and answered those who wait.
  void await_last_call();

  /// The response; or nothing, if the request was not sent and needs another connection. The errors
  /// are clauses, except for a `RemoteError`.
  std::optional<MessageBuffer> call(const PendingCall& pending);

 private:
  struct Answer {
    sched::FiberState& caller;
    bool has_come = false;
    Kind kind{};  ///< None if the connection was lost.
    MessageBuffer message{};
  };

  /// Taken until the server answers, even if the caller has left.
  struct Slot {
    Answer* answer = nullptr;
    std::size_t weight = 0;
    bool taken = false;
  };

  void expect(const Header& header) override;
  void deliver(const Header& header, MessageBuffer message) override;
  void read_directory(Bytes message);

  std::uint32_t place_of(const Signature& method) {
    if (method.index < places_.size() && places_[method.index] != 0) [[likely]]
      return places_[method.index] - 1;
    return look_up(method);
  }
  std::uint32_t look_up(const Signature& method);
  bool take_credits(const Header& request, Time deadline);
  std::uint16_t take_slot(const Slot& slot);
  MessageBuffer open_answer(Answer& answer, const PendingCall& pending);

  std::optional<Directory> directory_;
  std::vector<std::uint32_t> places_;  // By `Signature::index`: 1 more than its place, or 0.
  Credits calls_;
  Credits large_bytes_;
  std::vector<Slot> slots_;
  std::vector<std::uint16_t> free_slots_;
  bool dismissed_ = false;
  std::size_t callers_ = 0;
  sched::FiberState* closer_ = nullptr;
};

}  // namespace pippin::rpc
