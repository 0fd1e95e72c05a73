#include "kv/gc/snapshot_folder.h"

#include <filesystem>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"

namespace pippin::kv {
namespace {

class FileWriter final : public SnapshotFolder::Writer {
 public:
  explicit FileWriter(const std::string& path) : file_{path, SnapshotFolder::kKind} {}

  void add(std::string_view block) override {
    run_blocking([&] { file_.add(block); });
  }
  void commit() override {
    run_blocking([&] { file_.commit(); });
  }

 private:
  ArchiveWriter file_;
};

class FileReader final : public SnapshotFolder::Reader {
 public:
  explicit FileReader(const std::string& path) : file_{path, SnapshotFolder::kKind} {}

  std::uint64_t version() const override { return file_.version(); }
  std::string_view next() override {
    return run_blocking([&] { return file_.next(); });
  }
  [[noreturn]] void reject(std::string_view fault) const override { file_.reject(fault); }

 private:
  ArchiveReader file_;
};

class SnapshotDirectory final : public SnapshotFolder {
 public:
  explicit SnapshotDirectory(std::string path) : path_{std::move(path)} {}

  std::vector<std::string> list() override {
    return run_blocking([this] {
      std::vector<std::string> names;
      std::error_code error;
      for (const auto& entry : std::filesystem::directory_iterator{path_, error})
        names.push_back(entry.path().filename());
      if (error)
        fail(Errc::kUnavailable, "cannot list {}: {}", quote(path_.string()), error.message());
      return names;
    });
  }

  std::unique_ptr<Writer> create(const std::string& name) override {
    return run_blocking([&] { return std::make_unique<FileWriter>(path_ / name); });
  }

  std::unique_ptr<Reader> open(const std::string& name) override {
    return run_blocking([&] { return std::make_unique<FileReader>(path_ / name); });
  }

  void remove(const std::string& name) override {
    std::error_code error;
    run_blocking([&] { std::filesystem::remove(path_ / name, error); });
    if (error)
      fail(Errc::kUnavailable, "cannot remove {}: {}", quote((path_ / name).string()),
           error.message());
  }

 private:
  std::filesystem::path path_;
};

}  // namespace

std::unique_ptr<SnapshotFolder> SnapshotFolder::of_directory(std::string path) {
  return std::make_unique<SnapshotDirectory>(std::move(path));
}

}  // namespace pippin::kv
