#include "apps/fs/mount.h"
#include "base/fail.h"

namespace pippin::apps {

void check_can_mount(const MountOptions& /*options*/) {
  fail(Errc::kUnavailable,
       "this build cannot mount; install libfuse3, and build with -Dfuse=enabled");
}

void serve_mount(const fs::FileSystem& /*file_system*/, const MountOptions& options,
                 FunctionRef<void()> /*on_ready*/) {
  check_can_mount(options);
}

}  // namespace pippin::apps
