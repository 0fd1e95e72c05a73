#pragma once

#include <pippin/fs/file_system.h>
#include <pippin/function_ref.h>

namespace pippin::apps {

struct MountOptions {
  std::string folder;

  /// Whether this mount is the file system's only client, so that the kernel may cache.
  bool is_alone = false;
  bool allows_others = false;
};

/// Throws unless this build and this machine can mount at `options.folder`.
void check_can_mount(const MountOptions& options);

/// Serves the kernel until the folder is unmounted, or the fiber is cancelled.
void serve_mount(const fs::FileSystem& file_system, const MountOptions& options,
                 FunctionRef<void()> on_ready);

}  // namespace pippin::apps
