#include "apps/fs/mount.h"
#include "base/fail.h"

namespace pippin::apps {

void check_can_mount(const MountOptions& /*options*/) {
  fail(Errc::kUnavailable,
       "this Pippin was built without FUSE, so it cannot mount; install it (on Debian: apt install "
       "libfuse3-dev fuse3), and build again, as tools/run then does");
}

void serve_mount(const fs::FileSystem& /*file_system*/, const MountOptions& options,
                 FunctionRef<void()> /*on_ready*/) {
  check_can_mount(options);
}

}  // namespace pippin::apps
