#include "rdma/verbs/ibv/owned.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <cerrno>

#include <pippin/size.h>

#include "base/fail.h"
#include "base/text.h"

namespace pippin::rdma::verbs {

void fail_to(std::string_view action, int error) {
  // Queues are pinned like registered memory. The kernel says EPERM if the limit is 0.
  rlimit locked{};
  if ((error == ENOMEM || error == EPERM) && ::getrlimit(RLIMIT_MEMLOCK, &locked) == 0 &&
      locked.rlim_cur != RLIM_INFINITY) {
    fail(Errc::kUnavailable, "cannot {}: the locked-memory limit is {}; raise it with ulimit -l",
         action, format_size(locked.rlim_cur));
  }
  fail(Errc::kUnavailable, "cannot {}: {}; {}", action, to_lower(describe_errno(error)),
       error == EMFILE ? "raise ulimit -n" : "check the device with ibv_devinfo and dmesg");
}

void make_non_blocking(int fd) {
  check(::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK), "set up an RDMA event channel");
}

}  // namespace pippin::rdma::verbs
