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

  /// Parks, cancellably, until `done()` or the connection has ended. False at the deadline.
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

  /// The first cause is the one that is kept. Its message is a clause.
  void end(const Error& cause);
  const std::optional<Error>& ending() const { return ending_; }

  /// Parks until the two fibers have ended. The most derived destructor must call it first.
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
