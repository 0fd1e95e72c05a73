#include "apps/fs/operations.h"

#include <sys/statvfs.h>

#include "runtime/log.h"

namespace pippin::apps {
namespace {

using fs::Client;
using std::chrono::nanoseconds;

constexpr double kADayInSeconds = 86'400;

Mounted& mounted(fuse_req_t request) { return *static_cast<Mounted*>(fuse_req_userdata(request)); }

double cache_time(fuse_req_t request) { return mounted(request).is_alone ? kADayInSeconds : 0; }

/// Runs `work`, which must send the reply. If `work` throws, replies with the error instead.
template <class Work>
void answer(fuse_req_t request, Work work) {
  Mounted& mount = mounted(request);
  int number = EIO;
  try {
    return work(mount.client);
  } catch (const std::exception& error) {
    if (const auto* const refusal = dynamic_cast<const fs::FileError*>(&error))
      number = refusal->number();
    if (number == EIO && Clock::now() >= mount.next_complaint) {
      runtime::log("{}", error.what());
      mount.next_complaint = Clock::now() + std::chrono::seconds{1};
    }
  }
  fuse_reply_err(request, number);
}

void answer_by_commit(fuse_req_t request, const decltype(fs::Entry::change)& change) {
  answer(request, [&](Client& client) {
    client.atomically([&] { client.commit(change); });
    fuse_reply_err(request, 0);
  });
}

timespec to_kernel(fs::Timestamp time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {seconds.time_since_epoch().count(), (time - seconds).count()};
}

/// Clamps the time to the range of a `Timestamp`, about the years 1679 to 2260.
fs::Timestamp from_kernel(timespec time) {
  constexpr std::int64_t kMostSeconds = 9'200'000'000;
  return fs::Timestamp{std::chrono::seconds{std::clamp(time.tv_sec, -kMostSeconds, kMostSeconds)} +
                       nanoseconds{time.tv_nsec}};
}

struct stat to_kernel(const fs::Status& status) {
  struct stat own {};
  own.st_ino = status.inode;
  own.st_mode = status.mode;
  own.st_nlink = status.links;
  own.st_uid = status.owner;
  own.st_gid = status.group;
  own.st_size = static_cast<off_t>(status.size);
  own.st_blksize = fs::kBlockSize;
  own.st_blocks = static_cast<blkcnt_t>(status.allocated / 512);
  own.st_atim = to_kernel(status.accessed);
  own.st_mtim = to_kernel(status.modified);
  own.st_ctim = to_kernel(status.changed);
  return own;
}

void prepare_file(fuse_req_t request, fuse_file_info& file) {
  file.keep_cache = mounted(request).is_alone ? 1 : 0;
  file.direct_io = mounted(request).is_alone ? 0 : 1;
}

/// `find` is an operation that returns an inode number, or 0 for none. The inode is then held for
/// the kernel, until the kernel forgets it.
template <class Find>
void answer_with_entry(fuse_req_t request, fuse_file_info* file, Find find) {
  answer(request, [&](Client& client) {
    fuse_entry_param entry{};
    entry.attr_timeout = entry.entry_timeout = cache_time(request);
    client.atomically([&] {
      entry.ino = find(client);
      if (entry.ino == 0) return;
      entry.attr = to_kernel(client.status(entry.ino));
      client.hold(entry.ino);
    });
    if (file != nullptr) prepare_file(request, *file);
    if ((file != nullptr ? fuse_reply_create(request, &entry, file)
                         : fuse_reply_entry(request, &entry)) != 0)
      client.drop(entry.ino);
  });
}

void make(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
          std::string_view target = {}, fuse_file_info* file = nullptr) {
  const fuse_ctx who = *fuse_req_ctx(request);
  answer_with_entry(request, file, [&](Client& client) {
    // Another client has created the name since the kernel looked it up. `ESTALE` makes the kernel
    // look again, where `EEXIST` would fail an open without `O_EXCL`.
    if (file != nullptr && (file->flags & O_EXCL) == 0 &&
        client.write(parent).child(name) != nullptr)
      fs::refuse(ESTALE);
    const fs::InodeNumber number = client.new_number();
    client.commit(fs::Make{parent, name, number, mode, who.uid, who.gid, target});
    return number;
  });
}

void look_up(fuse_req_t request, fuse_ino_t parent, const char* name) {
  answer_with_entry(request, nullptr, [&](Client& client) {
    const fs::Child* const child = fs::find_child(client.read(parent), name, client.credentials());
    return child != nullptr ? child->inode : 0;
  });
}

void forget(fuse_req_t request, fuse_ino_t inode, std::uint64_t count) {
  mounted(request).client.drop(inode, count);
  fuse_reply_none(request);
}

void set_attributes(fuse_req_t request, fuse_ino_t inode, struct stat* wanted, int which,
                    fuse_file_info* /*file*/) {
  answer(request, [&](Client& client) {
    const struct stat after = to_kernel(client.atomically([&] {
      const auto has = [which](int bit) { return (which & bit) != 0; };
      const fs::Timestamp now{nanoseconds{client.now()}};
      fs::Change change;
      if (has(FUSE_SET_ATTR_MODE)) change.mode = wanted->st_mode;
      if (has(FUSE_SET_ATTR_UID)) change.owner = wanted->st_uid;
      if (has(FUSE_SET_ATTR_GID)) change.group = wanted->st_gid;
      if (has(FUSE_SET_ATTR_SIZE)) change.size = wanted->st_size;
      if (has(FUSE_SET_ATTR_ATIME))
        change.accessed = has(FUSE_SET_ATTR_ATIME_NOW) ? now : from_kernel(wanted->st_atim);
      if (has(FUSE_SET_ATTR_MTIME))
        change.modified = has(FUSE_SET_ATTR_MTIME_NOW) ? now : from_kernel(wanted->st_mtim);
      if (which != 0) client.change(inode, change);
      return client.status(inode);
    }));
    fuse_reply_attr(request, &after, cache_time(request));
  });
}

void read_symlink(fuse_req_t request, fuse_ino_t inode) {
  answer(request, [&](Client& client) {
    fuse_reply_readlink(request,
                        client.atomically([&] { return client.read(inode).target; }).c_str());
  });
}

void make_link(fuse_req_t request, fuse_ino_t inode, fuse_ino_t parent, const char* name) {
  answer_with_entry(request, nullptr, [&](Client& client) {
    client.commit(fs::Link{parent, name, inode});
    return inode;
  });
}

void move(fuse_req_t request, fuse_ino_t from, const char* old_name, fuse_ino_t to,
          const char* new_name, unsigned flags) {
  if ((flags & ~RENAME_NOREPLACE) != 0) return void(fuse_reply_err(request, EINVAL));
  answer_by_commit(request, fs::Rename{from, old_name, to, new_name, flags == 0});
}

void read_file(fuse_req_t request, fuse_ino_t inode, std::size_t size, off_t offset,
               fuse_file_info* /*file*/) {
  answer(request, [&](Client& client) {
    std::string bytes(size, '\0');
    fuse_reply_buf(request, bytes.data(),
                   client.read_file(inode, static_cast<std::uint64_t>(offset), bytes));
  });
}

void write_file(fuse_req_t request, fuse_ino_t inode, const char* bytes, std::size_t size,
                off_t offset, fuse_file_info* file) {
  answer(request, [&](Client& client) {
    // With other clients, the kernel does not know the file's current size, so `O_APPEND` is
    // handled here. So is `O_DSYNC`, since the kernel does not sync a file that it does not cache.
    const bool is_shared = !mounted(request).is_alone;
    const bool appends = is_shared && (file->flags & O_APPEND) != 0;
    client.write_file(inode, appends ? std::nullopt : std::optional<std::uint64_t>{offset},
                      {bytes, size});
    if ((file->flags & O_DSYNC) != 0) client.sync();
    fuse_reply_write(request, size);
  });
}

void sync_all(fuse_req_t request, fuse_ino_t /*inode*/, int /*only_data*/,
              fuse_file_info* /*file*/) {
  answer(request, [&](Client& client) {
    client.sync();
    fuse_reply_err(request, 0);
  });
}

void read_directory(fuse_req_t request, fuse_ino_t inode, std::size_t size, off_t offset,
                    fuse_file_info* file) {
  answer(request, [&](Client& client) {
    std::vector<fs::DirectoryEntry>& entries = mounted(request).listings[file->fh];
    if (offset == 0 || entries.empty()) {
      client.atomically([&] {
        entries = client.list(inode);
        entries.insert(entries.begin(), {{".", inode, S_IFDIR},
                                         {"..", client.read(inode).attributes.parent, S_IFDIR}});
      });
    }
    std::string bytes(size, '\0');
    std::size_t used = 0;
    for (auto next = static_cast<std::size_t>(offset); next < entries.size(); ++next) {
      const struct stat kind = to_kernel(fs::Status{entries[next].inode, entries[next].type});
      const std::size_t needed =
          fuse_add_direntry(request, &bytes[used], size - used, entries[next].name.c_str(), &kind,
                            static_cast<off_t>(next + 1));
      if (needed > size - used) break;
      used += needed;
    }
    fuse_reply_buf(request, bytes.data(), used);
  });
}

void report_usage(fuse_req_t request, fuse_ino_t /*inode*/) {
  answer(request, [&](Client& client) {
    const fs::Usage usage = client.usage();
    struct statvfs own {};
    own.f_bsize = own.f_frsize = fs::kBlockSize;
    own.f_blocks = usage.bytes / fs::kBlockSize;
    own.f_bfree = own.f_bavail = usage.free_bytes / fs::kBlockSize;
    own.f_files = usage.files + usage.free_files;
    own.f_ffree = own.f_favail = usage.free_files;
    own.f_namemax = fs::kLongestName;
    fuse_reply_statfs(request, &own);
  });
}

fuse_lowlevel_ops make_operations() {
  using Request = fuse_req_t;
  using Inode = fuse_ino_t;
  fuse_lowlevel_ops all{};
  all.init = [](void*, fuse_conn_info* kernel) {
    kernel->want &=
        ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_AUTO_INVAL_DATA);
  };
  all.lookup = look_up;
  all.forget = forget;
  all.getattr = [](Request request, Inode inode, fuse_file_info*) {
    set_attributes(request, inode, nullptr, 0, nullptr);
  };
  all.setattr = set_attributes;
  all.readlink = read_symlink;
  all.mknod = [](Request request, Inode parent, const char* name, mode_t mode, dev_t) {
    make(request, parent, name, mode);
  };
  all.mkdir = [](Request request, Inode parent, const char* name, mode_t mode) {
    make(request, parent, name, S_IFDIR | mode);
  };
  all.symlink = [](Request request, const char* target, Inode parent, const char* name) {
    make(request, parent, name, S_IFLNK | ACCESSPERMS, target);
  };
  all.create = [](Request request, Inode parent, const char* name, mode_t mode,
                  fuse_file_info* file) { make(request, parent, name, mode, {}, file); };
  all.unlink = [](Request request, Inode parent, const char* name) {
    answer_by_commit(request, fs::Remove{parent, name, false});
  };
  all.rmdir = [](Request request, Inode parent, const char* name) {
    answer_by_commit(request, fs::Remove{parent, name, true});
  };
  all.rename = move;
  all.link = make_link;
  all.open = [](Request request, Inode, fuse_file_info* file) {
    prepare_file(request, *file);
    fuse_reply_open(request, file);
  };
  all.read = read_file;
  all.write = write_file;
  all.fsync = all.fsyncdir = sync_all;
  all.opendir = [](Request request, Inode, fuse_file_info* file) {
    file->fh = ++mounted(request).last_listing;
    fuse_reply_open(request, file);
  };
  all.readdir = read_directory;
  all.releasedir = [](Request request, Inode, fuse_file_info* file) {
    mounted(request).listings.erase(file->fh);
    fuse_reply_err(request, 0);
  };
  all.statfs = report_usage;
  return all;
}

}  // namespace

const fuse_lowlevel_ops& fuse_operations() {
  static const fuse_lowlevel_ops kOperations = make_operations();
  return kOperations;
}

}  // namespace pippin::apps
