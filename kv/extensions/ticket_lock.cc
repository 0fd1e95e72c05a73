// An example of a policy that is added as an extension: writers draw tickets, and write in the
// order of their tickets.

#include "kv/sync/lock_table.h"
#include "kv/sync/policy.h"

namespace pippin::kv {
namespace {

class TicketLock final : public Policy {
 public:
  TicketLock(Context& context, const Options& options)
      : connection_{context.connection},
        locks_{context.connection, "kv/ticket-locks", /*words_per_lock=*/2},
        timeout_{options.queue_timeout} {}

  void write(Attempt& attempt) override {
    const rdma::RemoteAddress dispenser = locks_.lock_of(attempt.batch().key());
    const rdma::RemoteAddress display = dispenser + sizeof(std::uint64_t);
    const std::uint64_t ticket = rdma::fetch_and_add(connection_, dispenser, 1);
    const std::uint64_t shown = wait_for(ticket, display);
    attempt.finish();  // If it throws, the next writer times out and moves the display on.
    move_past(ticket, display, shown);
  }

 private:
  /// Waits until the display reaches `ticket`, or until the time-out, since an earlier writer may
  /// have died. Returns the last value read from the display.
  std::uint64_t wait_for(std::uint64_t ticket, rdma::RemoteAddress display) {
    constexpr std::chrono::microseconds kPerWriter{5};
    const Time deadline = Clock::now() + timeout_;
    for (;;) {
      const std::uint64_t shown = rdma::read_word(connection_, display);
      if (shown >= ticket || Clock::now() >= deadline) return shown;
      connection_.scheduler().pause(kPerWriter * (ticket - shown - 1));
    }
  }

  void move_past(std::uint64_t ticket, rdma::RemoteAddress display, std::uint64_t shown) {
    try {
      while (shown <= ticket) {
        const std::uint64_t found = rdma::compare_and_swap(connection_, display, shown, ticket + 1);
        shown = found == shown ? ticket + 1 : found;
      }
    } catch (const Error&) {
      // The write is done, and must not be reported as failed.
    }
  }

  rdma::Connection& connection_;
  LockTable locks_;
  Duration timeout_;
};

std::unique_ptr<Policy> open_ticket_lock(Context& context, const PolicyChoice& /*choice*/,
                                         const Options& options) {
  return std::make_unique<TicketLock>(context, options);
}

const Policies::Entry kTicketLock{{.name = "ticket", .open = open_ticket_lock}};

}  // namespace
}  // namespace pippin::kv
