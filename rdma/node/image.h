#pragma once

#include <string>

#include "base/file_descriptor.h"
#include "rdma/node/fabric_server.h"
#include "rdma/node/node_state.h"

namespace pippin::rdma {

/// The file in a data directory that has its latest checkpoint. A client of the node writes it.
inline constexpr std::string_view kCheckpointFile = "checkpoint";

/// The image that the present run has started from. It is removed once there is a checkpoint.
inline constexpr std::string_view kOldImageFile = "image.old";

/// The folder in which a memory node keeps its region while it is stopped. One node has it at a
/// time. To its clients' stores, a restart is as if every client had died. The calls block the
/// thread.
class DataFolder {
 public:
  /// Makes it if it is missing.
  explicit DataFolder(std::string path);

  /// Loads the latest image into an empty region and ledger, unless a checkpoint is later.
  NodeStart load(MutableBytes region, NodeState& node_state) const;

  /// Call before any other process can change the region, after which the image is not current.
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
