#include "apps/fs/mount.h"

#include <unistd.h>

#include <mutex>

#include "apps/fs/operations.h"
#include "base/scope_guard.h"
#include "runtime/core.h"

namespace pippin::apps {
namespace {

/// How many FUSE requests can be parked at once, waiting for a sync or for another client's lease.
constexpr int kMostRequests = 32;

/// One fiber at a time waits for the kernel. When a request arrives, that fiber lets the next one
/// wait, and processes the request.
void take_requests(fuse_session& session, Mutex& listening, Event& is_unmounted) {
  fuse_buf buffer{};
  // NOLINTNEXTLINE(*-no-malloc)
  const ScopeGuard free_memory{[&buffer] { std::free(buffer.mem); }};
  for (;;) {
    std::unique_lock turn{listening};
    int size = 0;
    while ((size = fuse_session_receive_buf(&session, &buffer)) == -EAGAIN || size == -EINTR)
      runtime::Core::here().poller().wait_for(fuse_session_fd(&session), POLLIN, sched::kNever);
    if (size <= 0 || fuse_session_exited(&session) != 0) return is_unmounted.set();
    turn.unlock();
    const Shield shield;  // Cancellation must not unwind through libfuse.
    fuse_session_process_buf(&session, &buffer);
  }
}

}  // namespace

void check_can_mount(const MountOptions& options) {
  struct stat folder {};
  if (::stat(options.folder.c_str(), &folder) != 0 || !S_ISDIR(folder.st_mode)) {
    const int number = folder.st_mode != 0 ? ENOTDIR : errno;
    fail(Errc::kInvalidArgument, "cannot mount on {}: {}; {}", quote(options.folder),
         describe_errno(number),
         number == ENOTCONN || number == EIO ? "clear the dead mount with fusermount3 -u"
                                             : "make the directory first");
  }
  if (::access("/dev/fuse", R_OK | W_OK) != 0) {
    fail(Errc::kUnavailable,
         "cannot use /dev/fuse: {}; load the module fuse, or give the container --device /dev/fuse",
         describe_errno(errno));
  }
  if (options.allows_others && ::geteuid() != 0)
    fail(Errc::kInvalidArgument, "--allow-other needs root, who can act for any user");
}

void serve_mount(const fs::FileSystem& file_system, const MountOptions& options,
                 FunctionRef<void()> on_ready) {
  Mounted mounted{fs::Client::of(file_system), options.is_alone};
  std::string program = "pippin";
  std::string flags = fmt::format("-ofsname=pippin,subtype=pippin,default_permissions,noatime{}",
                                  options.allows_others ? ",allow_other" : "");
  std::array<char*, 2> words{program.data(), flags.data()};
  fuse_args arguments{words.size(), words.data(), 0};
  const std::unique_ptr<fuse_session, void (*)(fuse_session*)> session{
      fuse_session_new(&arguments, &fuse_operations(), sizeof(fuse_lowlevel_ops), &mounted),
      fuse_session_destroy};
  fuse_opt_free_args(&arguments);
  if (!session || fuse_session_mount(session.get(), options.folder.c_str()) != 0)
    fail(Errc::kUnavailable,
         "cannot mount on {}; install fuse3, and see that the directory is yours",
         quote(options.folder));
  const std::unique_ptr<fuse_session, void (*)(fuse_session*)> mount{session.get(),
                                                                     fuse_session_unmount};
  ::fcntl(fuse_session_fd(session.get()), F_SETFL, O_NONBLOCK);

  Mutex listening;
  Event is_unmounted;
  FiberGroup takers{OnFailure::kStopRuntime};
  for (int i = 0; i < kMostRequests; ++i)
    takers.spawn({.name = "FUSE request"},
                 [&] { take_requests(*session, listening, is_unmounted); });
  on_ready();
  is_unmounted.wait();
  takers.cancel();
  takers.join();
}

}  // namespace pippin::apps
