#include "rdma/shm/permit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "rdma/node/remote_node.h"
#include "rdma/shm/mailboxes.h"
#include "runtime/urgent_signal.h"

namespace pippin::rdma::shm {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local std::atomic<Permit*> permits_of_thread = nullptr;

}  // namespace

Permit::Permit(const Memory& memory, ClientId client, std::string url)
    : url_{std::move(url)},
      memory_{memory},
      word_{Mailboxes::permit_of(memory.mailboxes.data(), client)},
      incarnation_{client.incarnation},
      next_{permits_of_thread.load()} {
  runtime::handle_urgent_signal(detach_revoked);
  sigset_t urgent;
  ::sigemptyset(&urgent);
  ::sigaddset(&urgent, runtime::kUrgentSignal);
  ::pthread_sigmask(SIG_UNBLOCK, &urgent, nullptr);

  // The kernel finds the thread from the socket, even if the node is in another PID namespace.
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends.data());
  own_end_ = FileDescriptor{ends[0]};
  nodes_end_ = FileDescriptor{ends[1]};
  const f_owner_ex owner{F_OWNER_TID, ::gettid()};
  if (!own_end_ || ::fcntl(own_end_.get(), F_SETOWN_EX, &owner) != 0 ||
      ::fcntl(own_end_.get(), F_SETSIG, runtime::kUrgentSignal) != 0 ||
      ::fcntl(own_end_.get(), F_SETFL, O_ASYNC) != 0) {
    fail(Errc::kUnavailable,
         "cannot open the socket by which the node fences a core: {}; check ulimit -n",
         describe_errno(errno));
  }
  permits_of_thread = this;
}

Permit::~Permit() {
  std::atomic<Permit*>* link = &permits_of_thread;
  while (*link != this) link = &link->load()->next_;
  *link = next_.load();
}

void Permit::report_revoked() const {
  report_lost_node(url_, "it has stopped, or has cut this process off");
}

// The signal handler. It detaches the mailboxes, which hold the permits, before the region, so that
// another core that reads zeros from the region also finds its own permit cleared.
bool Permit::detach_revoked(const ucontext_t& /*interrupted*/) noexcept {
  bool found = false;
  for (const Permit* permit = permits_of_thread; permit != nullptr; permit = permit->next_) {
    if (permit->word_ == permit->incarnation_) continue;
    permit->memory_.mailboxes.detach();
    permit->memory_.region.detach();
    found = true;
  }
  return found;
}

// The signal is pending when `send` returns. A running thread gets it by an inter-processor
// interrupt, which takes microseconds; the sleep allows for that.
void interrupt_client(const FileDescriptor& alarm) {
  ::send(alarm.get(), "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  sleep_for(std::chrono::milliseconds{10});
}

}  // namespace pippin::rdma::shm
