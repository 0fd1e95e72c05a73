#pragma once

#include <string>

#include "base/file_descriptor.h"
#include "rdma/node/ledger.h"

namespace pippin::rdma {

/// The folder in which a memory node keeps its region while it is stopped. One node has it at a
/// time. To its clients' stores, a restart is as if every client had died. The calls block the
/// thread.
class DataFolder {
 public:
  /// Makes it if it is missing, and finds out now whether a save could be written.
  explicit DataFolder(const std::string& path);

  /// Into an empty region and ledger. Returns false if nothing is saved. The image of a member of a
  /// cluster is then removed.
  bool load(MutableBytes region, Ledger& ledger) const;

  /// No client may be writing.
  void save(Bytes region, const Ledger& ledger) const;

 private:
  std::string image_;
  FileDescriptor lock_;
};

}  // namespace pippin::rdma
