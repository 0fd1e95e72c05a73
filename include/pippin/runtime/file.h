#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace pippin {

/// A regular file or a block device. Its calls park only the fiber, and any number of fibers, on
/// any cores, may use it at once. A transfer that the kernel has begun cannot be unwound.
class File {
 public:
  enum class Mode {
    kRead,
    kUpdate,   ///< Reads and writes; creates the file if it is missing.
    kReplace,  ///< The same, but starts empty.
  };

  /// Throws `Errc::kNotFound`, `kDenied` or `kUnavailable`; or `kInvalidArgument` for a pipe or
  /// the like.
  static File open(const std::string& path, Mode mode = Mode::kRead);

  File(File&& other) noexcept;
  File& operator=(File other) noexcept;
  ~File();

  /// Returns how many bytes it read: all, unless the file ends first.
  std::size_t read(std::uint64_t offset, std::span<char> into) const;
  std::size_t read(std::uint64_t offset, std::span<std::byte> into) const {
    return read(offset, std::span{reinterpret_cast<char*>(into.data()), into.size()});
  }

  /// Writes all of `bytes`. Throws `Errc::kFull` if the disk is full.
  void write(std::uint64_t offset, std::string_view bytes) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const {
    write(offset, std::string_view{reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }

  /// Returns once what was written would survive a loss of power (`fsync`).
  void sync() const;

  std::uint64_t size() const;
  int native_handle() const { return fd_; }

 private:
  File(int fd, std::string path) : fd_{fd}, path_{std::move(path)} {}

  int fd_;
  std::string path_;
};

}  // namespace pippin
