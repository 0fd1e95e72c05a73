#pragma once

#include <string>

#include "base/file_descriptor.h"
#include "rdma/node/fabric_server.h"
#include "rdma/node/node_state.h"

namespace pippin::rdma {

/// The file in a data directory that holds the latest checkpoint. A client of the node writes it.
inline constexpr std::string_view kCheckpointFile = "checkpoint";

/// The image that the current run started from. It is removed once there is a checkpoint.
inline constexpr std::string_view kOldImageFile = "image.old";

/// The directory in which a memory node keeps its region while it is stopped. Only one node can use
/// it at a time. To the stores in the region, a restart looks as if every client had died. All
/// calls block the thread.
class DataFolder {
 public:
  /// Creates the directory if it is missing, and locks it.
  explicit DataFolder(std::string path);

  /// Loads the latest image into an empty region and node state, unless a checkpoint is newer.
  NodeStart load(MutableBytes region, NodeState& node_state) const;

  /// Marks the image as no longer current. Call before any other process can change the region.
  void begin_run() const;

  /// No client may be writing.
  void save(Bytes region, const NodeState& node_state) const;

 private:
  std::string path_of(std::string_view file) const { return (path_ + '/').append(file); }
  bool has(std::string_view file) const;
  void load_image(std::string_view name, MutableBytes region, NodeState& node_state,
                  NodeStart& start) const;

  std::string path_;
  FileDescriptor lock_;
};

}  // namespace pippin::rdma
