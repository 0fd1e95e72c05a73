#pragma once

#include <optional>

#include "rpc/inbox.h"
#include "rpc/outbox.h"

namespace pippin::rpc {

/// What both ends of a connection have: a link, and a fiber for each direction.
class Connection : protected Inbox::Addressee {
 public:
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

 protected:
  Connection(CoreContext& context, Side side, std::unique_ptr<Link> link, std::size_t copy_below);

  void start();

  /// Parks, cancellably, until `done()` or the connection has ended. Returns false at the deadline.
  template <class Done>
  bool await(Time deadline, Done done) {
    static constexpr sched::WaitKind kNews{"an RPC connection to change", sched::Reach::kFibers};
    while (!ending_ && !done()) {
      if (!news_.wait(kNews, deadline)) return false;
    }
    return true;
  }
  bool await_end(Time deadline = sched::kNever) {
    return await(deadline, [] { return false; });
  }
  void tell_news() { news_.wake_all(); }

  /// Ends the connection. Only the first cause is kept. Its message must be a clause that fits into
  /// a longer error message.
  void end(const Error& cause);
  const std::optional<Error>& ending() const { return ending_; }

  /// Ends the connection, and parks until both fibers have ended. The most derived destructor must
  /// call this first.
  void hang_up() noexcept;

  CoreContext& context_;
  sched::Scheduler& scheduler_;
  const std::unique_ptr<Link> link_;
  Inbox inbox_;
  Outbox outbox_;

 private:
  void keep_going(FunctionRef<void()> direction);

  Side side_;
  std::optional<Error> ending_;
  sched::WaitQueue news_;
  sched::FiberSet directions_;
};

}  // namespace pippin::rpc
