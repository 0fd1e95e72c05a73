#include "fs/storage/disk.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <climits>
#include <filesystem>
#include <vector>

#include <pippin/runtime/blocking.h>
#include <pippin/size.h>

#include "base/fail.h"
#include "base/files/data_folder.h"

namespace pippin::fs {
namespace {

class FolderDisk final : public Disk {
 public:
  explicit FolderDisk(const std::string& path)
      : folder_{lock_data_folder(path, "stop its agent or unmount it, or mount it by --agent")},
        path_{std::filesystem::canonical(path)} {
    for (const File file : {File::kBlocks, File::kJournal0, File::kJournal1}) {
      files_.at(static_cast<std::size_t>(file)) =
          FileDescriptor{::open(path_of(file).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
      check(fd_of(file) >= 0, "open", file);
    }
    check(::fsync(folder_.get()) == 0, "flush the folder of", File::kBlocks);
  }

  void allocate(File file, std::uint64_t size) override {
    const int failure =
        run_blocking([&] { return ::posix_fallocate(fd_of(file), 0, static_cast<off_t>(size)); });
    if (failure == 0) return;
    check(::ftruncate(fd_of(file), 0) == 0, "empty", file);
    fail(failure == ENOSPC || failure == EDQUOT ? Errc::kFull : Errc::kUnavailable,
         "cannot take {} for {}: {}; give a smaller --size, or free the disk", format_size(size),
         quote(path_of(file)), describe_errno(failure));
  }

  std::uint64_t free_bytes() override { return std::filesystem::space(path_).available; }

  void read(File file, std::uint64_t offset, MutableBytes into) override {
    run_blocking([&] {
      while (!into.empty()) {
        const ssize_t count =
            ::pread(fd_of(file), into.data(), into.size(), static_cast<off_t>(offset));
        // An unreadable sector is treated like a corrupt one: it reads as zeros, and fails its
        // checksum.
        check(count >= 0 || errno == EIO, "read", file);
        if (count <= 0) break;
        into = into.subspan(static_cast<std::size_t>(count));
        offset += static_cast<std::uint64_t>(count);
      }
      std::ranges::fill(into, std::byte{});
    });
  }

  void write(File file, std::span<const Piece> pieces) override {
    run_blocking([&] {
      for (std::vector<iovec> run; !pieces.empty(); run.clear()) {
        const std::uint64_t start = pieces.front().offset;
        for (std::uint64_t end = start;
             !pieces.empty() && pieces.front().offset == end && run.size() < IOV_MAX;
             pieces = pieces.subspan(1)) {
          run.push_back(
              {const_cast<char*>(pieces.front().bytes.data()), pieces.front().bytes.size()});
          end += run.back().iov_len;
        }
        write_run(file, start, run);
      }
    });
  }

  void flush(File file) override {
    run_blocking([&] { check(::fdatasync(fd_of(file)) == 0, "flush", file); });
  }

  std::string path_of(File file) const override {
    constexpr std::array kNames{"blocks", "journal-0", "journal-1"};
    return path_ / kNames.at(static_cast<std::size_t>(file));
  }

 private:
  int fd_of(File file) const { return files_.at(static_cast<std::size_t>(file)).get(); }

  void check(bool has_succeeded, std::string_view doing, File file) const {
    if (has_succeeded) return;
    const int number = errno;
    fail(number == ENOSPC ? Errc::kFull : Errc::kFailed, "cannot {} {}: {}", doing,
         quote(path_of(file)), describe_errno(number));
  }

  void write_run(File file, std::uint64_t offset, std::span<iovec> run) const {
    while (!run.empty()) {
      const ssize_t count = ::pwritev(fd_of(file), run.data(), static_cast<int>(run.size()),
                                      static_cast<off_t>(offset));
      check(count >= 0, "write", file);
      auto left = static_cast<std::size_t>(count);
      offset += left;
      for (; !run.empty() && left >= run.front().iov_len; run = run.subspan(1))
        left -= run.front().iov_len;
      if (left != 0)
        run.front() = {static_cast<char*>(run.front().iov_base) + left, run.front().iov_len - left};
    }
  }

  FileDescriptor folder_;
  std::filesystem::path path_;
  std::array<FileDescriptor, 3> files_;
};

}  // namespace

std::unique_ptr<Disk> Disk::open(const std::string& folder) {
  return std::make_unique<FolderDisk>(folder);
}

}  // namespace pippin::fs
