#pragma once

#include <fcntl.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pippin/error.h>
#include <pippin/rdma/options.h>

namespace pippin::fs {

/// What a call on a file system throws where the kernel would set `errno`. Other failures, such as
/// an agent that cannot be reached, may be a plain `Error`.
class FileError : public Error {
 public:
  FileError(int number, const std::string& message);

  /// Such as `ENOENT`.
  int number() const noexcept { return number_; }

 private:
  int number_;
};

using Timestamp = std::chrono::sys_time<std::chrono::nanoseconds>;

struct Status {
  std::uint64_t inode = 0;
  std::uint32_t mode = 0;  ///< The type and the permissions, as `stat` has them.
  std::uint32_t links = 0;
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
  std::uint64_t size = 0;
  std::uint64_t allocated = 0;  ///< The bytes of its blocks, without the holes.
  Timestamp accessed{};         ///< Only a `Change` updates it, and reading does not.
  Timestamp modified{};
  Timestamp changed{};
};

/// What `chmod`, `chown`, `truncate` and `utimens` set. The given fields change atomically.
struct Change {
  std::optional<std::uint32_t> mode{};
  std::optional<std::uint32_t> owner{};
  std::optional<std::uint32_t> group{};
  std::optional<std::uint64_t> size{};
  std::optional<Timestamp> accessed{};
  std::optional<Timestamp> modified{};
};

struct DirectoryEntry {
  std::string name;
  std::uint64_t inode = 0;
  std::uint32_t type = 0;  ///< Such as `S_IFDIR`.
};

struct Usage {
  std::uint64_t bytes = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t files = 0;
  std::uint64_t free_files = 0;  ///< An estimate of how many more files fit.
};

struct Options {
  /// The size of a file system that `FileSystem::open` creates. With 0, 4 GiB or a quarter of the
  /// free disk, whichever is less.
  std::uint64_t size = 0;

  /// The size of the client's log, which bounds how far its writes may be ahead of the agent. From
  /// 4 MiB to 4 GiB.
  std::uint64_t log_size = std::uint64_t{32} * 1024 * 1024;

  /// For an agent on another host: the URL at which the agent fetches this client's log, such as
  /// `verbs://THIS_HOST:0`.
  std::string listen{};

  rdma::Options fabric{};
};

class Client;

/// An open file. It has no position, and stays usable after its last name is removed. Its calls
/// follow the same rules as those of `FileSystem`.
class File {
 public:
  File(File&& other) noexcept;
  File& operator=(File other) noexcept;

  /// May park.
  ~File();

  /// Returns how many bytes it read: all, unless the file ends first.
  std::size_t read(std::uint64_t offset, std::span<char> into) const;
  std::size_t read(std::uint64_t offset, std::span<std::byte> into) const {
    return read(offset, std::span{reinterpret_cast<char*>(into.data()), into.size()});
  }

  /// Each returns once the bytes are in the log. A write of up to 1 MiB becomes visible atomically.
  void write(std::uint64_t offset, std::string_view bytes) const;
  void append(std::string_view bytes) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const {
    write(offset, as_text(bytes));
  }
  void append(std::span<const std::byte> bytes) const { append(as_text(bytes)); }

  Status status() const;
  void change(const Change& change) const;

  /// As `FileSystem::sync`.
  void sync() const;

 private:
  friend class FileSystem;

  File(std::shared_ptr<Client> client, std::uint64_t inode, int flags);

  static std::string_view as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  Client& client(int forbidden_access = -1) const;

  std::shared_ptr<Client> client_;
  std::uint64_t inode_;
  int flags_;
};

/// One client of a file system, with a log of its own. Only fibers of the core that opened it may
/// use it and its files, and they must be destroyed on that core. Destroying the last of them
/// syncs. Every call is linearizable among all clients, and may park. The client acts as the
/// process's user. Paths start at the root of this file system, not the host's.
class FileSystem {
 public:
  /// Opens the data directory, or creates it, with an agent inside this process.
  static FileSystem open(const std::string& data_dir, const Options& options = {});

  /// Joins a running `pippin fs agent`, such as `shm://NAME`.
  static FileSystem connect(std::string_view url, const Options& options = {});

  // Moving copies, so that no handle is ever empty.
  FileSystem(const FileSystem&) = default;
  FileSystem& operator=(const FileSystem&) = default;
  ~FileSystem() = default;

  /// Takes `O_RDONLY`, `O_WRONLY` or `O_RDWR`, and `O_CREAT`, `O_EXCL`, `O_TRUNC` and `O_NOFOLLOW`.
  /// No umask applies.
  File open_file(std::string_view path, int flags = O_RDONLY, std::uint32_t mode = 0644) const;

  void make_directory(std::string_view path, std::uint32_t mode = 0755) const;
  void make_symlink(std::string_view target, std::string_view path) const;
  void make_link(std::string_view existing, std::string_view path) const;
  void remove(std::string_view path) const;
  void remove_directory(std::string_view path) const;
  void rename(std::string_view from, std::string_view to) const;
  void change(std::string_view path, const Change& change) const;

  /// Each returns nothing if there is no such file. `link_status` does not follow a symbolic link
  /// at the end of the path.
  std::optional<Status> status(std::string_view path) const;
  std::optional<Status> link_status(std::string_view path) const;

  std::string read_symlink(std::string_view path) const;

  /// In no order, and without `.` and `..`.
  std::vector<DirectoryEntry> list(std::string_view path) const;

  Usage usage() const;

  /// Returns once all that this client has done is on the disk of every replica.
  void sync() const;

 private:
  friend Client;

  explicit FileSystem(std::shared_ptr<Client> client) : client_{std::move(client)} {}

  std::shared_ptr<Client> client_;
};

}  // namespace pippin::fs
