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

/// The client's end of a connection, shared by the fibers of one core.
class ClientConnection final : Connection {
 public:
  ClientConnection(CoreContext& context, std::unique_ptr<Link> link, std::size_t copy_below);

  /// Fails the calls in flight, and parks until their callers have returned.
  ~ClientConnection() override;

  /// Parks until the server has sent its directory of methods.
  void open(Time deadline);

  bool takes_calls() const { return !ending() && !dismissed_; }

  /// Parks until the connection is lost, or until the server has sent `kGoodbye` and no caller
  /// still waits for an answer.
  void await_last_call();

  /// Returns the response, or `nullopt` if the request was not sent and needs another connection.
  /// Except for a `RemoteError`, error messages are clauses for the caller to put in a sentence.
  std::optional<MessageBuffer> call(const PendingCall& pending);

 private:
  struct Answer {
    sched::FiberState& caller;
    bool has_come = false;
    Kind kind{};  ///< Stays 0 if the connection was lost.
    MessageBuffer message{};
  };

  /// A call number. It stays taken until the server answers, even if the caller has given up.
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
  // By `Signature::index`: the method's position in the directory plus 1, or 0 if not looked up
  // yet.
  std::vector<std::uint32_t> places_;
  Credits calls_;
  Credits large_bytes_;
  std::vector<Slot> slots_;
  std::vector<std::uint16_t> free_slots_;
  bool dismissed_ = false;
  std::size_t callers_ = 0;
  sched::FiberState* closer_ = nullptr;
};

}  // namespace pippin::rpc
