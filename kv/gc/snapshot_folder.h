#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/files/archive.h"

namespace pippin::kv {

/// A place that keeps snapshots, each as an archive: a directory, or memory in a simulation. Calls
/// park.
class SnapshotFolder {
 public:
  /// As `ArchiveWriter`.
  class Writer {
   public:
    virtual ~Writer() = default;
    virtual void add(std::string_view block) = 0;
    virtual void commit() = 0;
  };

  /// As `ArchiveReader`.
  class Reader {
   public:
    virtual ~Reader() = default;
    virtual std::uint64_t version() const = 0;
    virtual std::string_view next() = 0;
    [[noreturn]] virtual void reject(std::string_view fault) const = 0;
  };

  /// A file of version 1 has no header, and all its pairs belong to one store.
  static constexpr ArchiveKind kKind{"PIPNDUMP", 2, "a dump of pippin kv"};

  /// With an empty `path`, a name may be any path.
  static std::unique_ptr<SnapshotFolder> of_directory(std::string path);

  virtual ~SnapshotFolder() = default;

  virtual std::vector<std::string> list() = 0;
  virtual std::unique_ptr<Writer> create(const std::string& name) = 0;
  virtual std::unique_ptr<Reader> open(const std::string& name) = 0;
  virtual void remove(const std::string& name) = 0;

  bool has(std::string_view name) { return std::ranges::count(list(), name) != 0; }
};

}  // namespace pippin::kv
