#include "runtime/reactor.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/text.h"
#include "runtime/log.h"
#include "runtime/metrics.h"

namespace pippin::runtime {
namespace {

long make_call(const IoRequest& request) {
  using enum IoRequest::Kind;
  const auto [kind, fd, data, size, offset] = request;
  switch (kind) {
    case kReceive: return ::recv(fd, data, size, MSG_DONTWAIT);
    case kReceiveMessage: return ::recvmsg(fd, static_cast<msghdr*>(data), MSG_CMSG_CLOEXEC);
    case kSend: return ::send(fd, data, size, MSG_NOSIGNAL);
    case kSendMessage: return ::sendmsg(fd, static_cast<msghdr*>(data), MSG_NOSIGNAL);
    case kReadFile: return ::pread(fd, data, size, static_cast<off_t>(offset));
    case kWriteFile: return ::pwrite(fd, data, size, static_cast<off_t>(offset));
    case kSyncFile: return ::fsync(fd);
    case kAwaitReadable:
    case kAwaitWritable: break;
  }
  pollfd look{fd, static_cast<short>(request.is_inbound() ? POLLIN : POLLOUT), 0};
  const int ready = ::poll(&look, 1, 0);
  if (ready == 0) errno = EAGAIN;
  return ready > 0 ? 0 : -1;
}

Io kind_from_environment() {
  const char* const text = std::getenv("PIPPIN_IO");  // NOLINT(concurrency-mt-unsafe)
  const std::string name = to_lower(trim(text != nullptr ? text : ""));
  if (name.empty() || name == "auto") return Io::kAuto;
  if (name == "io_uring" || name == "uring") return Io::kUring;
  if (name == "epoll") return Io::kEpoll;
  fail(Errc::kInvalidArgument, "PIPPIN_IO is {}; set it to io_uring, epoll or auto", quote(name));
}

/// The usual soft limit of 1,024 exists only for the sake of `select`.
bool allow_all_descriptors() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return false;
  limit.rlim_cur = limit.rlim_max;
  return ::setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

/// This refusal of io_uring is logged because, unlike the others, it depends on how much memory the
/// user's other processes have locked. It may leave the cores of one runtime on different back
/// ends.
void log_memory_limit_once() {
  static std::atomic<bool> logged = false;
  if (logged.exchange(true)) return;
  log("a core uses epoll, since the locked-memory limit leaves no room for io_uring; raise ulimit "
      "-l by 128 KiB for each core");
}

}  // namespace

const sched::WaitKind& IoRequest::wait_kind() const {
  static constexpr sched::WaitKind kInbound{"a socket to read from", sched::Reach::kWorld};
  static constexpr sched::WaitKind kOutbound{"a socket to write to", sched::Reach::kWorld};
  static constexpr sched::WaitKind kFile{"a file", sched::Reach::kWorld};
  return is_inbound() ? kInbound : is_for_file() ? kFile : kOutbound;
}

long IoRequest::attempt() const {
  for (;;) {
    const long result = make_call(*this);
    if (result >= 0) return result;
    if (errno != EINTR) return -errno;
  }
}

std::unique_ptr<Reactor> Reactor::open(Core& core, Io kind) {
  once([] { return allow_all_descriptors(); });
  if (kind == Io::kAuto) kind = kind_from_environment();
  if (kind == Io::kEpoll) return open_epoll(core);
  int refusal = 0;
  if (std::unique_ptr<Reactor> uring = open_uring(core, refusal)) return uring;
  if (kind == Io::kAuto) {
    if (refusal == ENOMEM) log_memory_limit_once();
    return open_epoll(core);
  }
  if (!kUringIsBuiltIn) {
    fail(Errc::kUnavailable,
         "io_uring was asked for, but this Pippin was built without it; install liburing-dev 2.3 "
         "or later, and build again");
  }
  fail(Errc::kUnavailable, "io_uring was asked for, but is refused: {}; see pippin doctor",
       io_failure(refusal));
}

void Reactor::report(Metrics& metrics) const {
  const Metrics::Labels labels{{"backend", std::string{name()}}};
  metrics.counter({"pippin_io_requests_total", "Requests on sockets and files."}, requests_,
                  labels);
  metrics.counter({"pippin_io_system_calls_total", "System calls that the core made for them."},
                  calls_, labels);
}

std::string io_failure(int number) {
  rlimit limit{};
  if (number != EMFILE || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) {
    return to_lower(describe_errno(number));
  }
  return fmt::format("too many open files (the limit is {}; close some, or raise ulimit -Hn)",
                     limit.rlim_cur);
}

}  // namespace pippin::runtime
