// Random calls on the library and on the kernel's own file system, which must answer alike.

#include <dirent.h>
#include <sys/fsuid.h>

#include <numeric>

#include "tests/fs/site.h"
#include "tests/support/process.h"
#include "tests/support/temporary_folder.h"

namespace pippin::fs {
namespace {

/// What a call has returned, or its `errno`.
using Answer = std::string;

Answer of_kernel(long result, const std::string& value = "") {
  return result < 0 ? describe_errno(errno) : "ok " + value;
}

template <class Call>
Answer of_library(Call call) try {
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
    return "ok ";
  } else {
    return "ok " + call();
  }
} catch (const FileError& error) {
  return describe_errno(error.number());
}

std::string described(std::uint32_t mode, std::uint64_t links, std::uint64_t size,
                      std::uint32_t owner) {
  return S_ISDIR(mode) ? fmt::format("{:o} {}", mode, owner)
                       : fmt::format("{:o} {} {} {}", mode, owner, links, size);
}

std::string described(const std::optional<Status>& status) {
  if (!status) refuse(ENOENT);
  return described(status->mode, status->links, status->size, status->owner);
}

class Twins {
 public:
  Twins(const FileSystem& files, const std::string& folder, std::uint64_t seed)
      : files_{files}, root_{::open(folder.c_str(), O_RDONLY | O_CLOEXEC)}, random_{seed} {}

  /// Returns the answer.
  Answer step() {
    const std::string path = draw_path("w/");
    const std::string other = draw_path("w/");
    const std::uint64_t kind = random_.below(20);
    const auto [ours, theirs] = kind < 12 ? on_names(kind, path, other) : on_contents(kind, path);
    EXPECT_TRUE(ours == theirs) << "call " << kind << " on " << path << " and " << other << ": "
                                << quote(ours) << " against " << quote(theirs);
    return theirs.substr(0, theirs.starts_with("ok") ? 2 : theirs.size());
  }

 private:
  using Answers = std::pair<Answer, Answer>;

  struct Opened {
    File ours;
    FileDescriptor theirs;
  };

  // It may climb one level, which is why all is inside `w`.
  std::string draw_path(std::string path) {
    const bool may_climb = !path.empty();
    for (std::uint64_t left = 1 + random_.below(5) / 2; left != 0; --left) {
      path += random_.below(200) == 0 ? std::string(255 + random_.below(2), 'n')
                                      : std::string(1, static_cast<char>('a' + random_.below(4)));
      if (left != 1) path += '/';
    }
    const std::array kEnds{"/", "/.", may_climb ? "/.." : "//"};
    return random_.below(10) == 0 ? path + kEnds.at(random_.below(3)) : path;
  }

  /// POSIX does not say which of two faults counts: one in each path; or a slash after what is no
  /// directory, and a target above the source, on which versions of Linux differ.
  Answers rename(const std::string& from, const std::string& to) {
    if (from.size() + to.size() > kLongestName + 1) return {};
    const Answers answers{
        of_library([&] { files_.rename(from, to); }),
        of_kernel(::renameat(root_.get(), from.c_str(), root_.get(), to.c_str()))};
    const bool has_both = (from.ends_with('/') || to.ends_with('/')) &&
                          answers == Answers{describe_errno(ENOTDIR), describe_errno(ENOTEMPTY)};
    return has_both ? Answers{} : answers;
  }

  Answers on_names(std::uint64_t kind, const std::string& path, const std::string& other) {
    const int at = root_.get();
    const char* const name = path.c_str();
    const auto mode =
        static_cast<std::uint32_t>(random_.below(3) != 0 ? 0755 : random_.below(01000));
    struct stat found {};
    switch (kind) {
      case 0:
      case 1:
        return {of_library([&] { files_.make_directory(path, mode); }),
                of_kernel(::mkdirat(at, name, mode))};
      case 2:
        return {of_library([&] { files_.remove_directory(path); }),
                of_kernel(::unlinkat(at, name, AT_REMOVEDIR))};
      case 3: return {of_library([&] { files_.remove(path); }), of_kernel(::unlinkat(at, name, 0))};
      case 4:
      case 5: return rename(path, other);
      case 6:
        return {of_library([&] { files_.make_link(path, other); }),
                of_kernel(::linkat(at, name, at, other.c_str(), 0))};
      case 7: {
        const std::string target = draw_path("");
        return {of_library([&] { files_.make_symlink(target, path); }),
                of_kernel(::symlinkat(target.c_str(), at, name))};
      }
      case 8:
        if (::fstatat(at, name, &found, 0) == 0 && is_outside(found)) return {};
        return {of_library([&] { files_.change(path, {.mode = mode}); }),
                of_kernel(::fchmodat(at, name, mode, 0))};
      case 9: {
        const bool follows = random_.below(2) == 0;
        const int result = ::fstatat(at, name, &found, follows ? 0 : AT_SYMLINK_NOFOLLOW);
        if (result == 0 && is_outside(found)) return {};
        const Answer theirs =
            of_kernel(result, described(found.st_mode, found.st_nlink,
                                        static_cast<std::uint64_t>(found.st_size), found.st_uid));
        return {of_library([&] {
                  return described(follows ? files_.status(path) : files_.link_status(path));
                }),
                theirs};
      }
      case 10: {
        std::string target(4096, '\0');
        const ssize_t size = ::readlinkat(at, name, target.data(), target.size());
        const Answer theirs = of_kernel(size, target.substr(0, static_cast<std::size_t>(size)));
        return {of_library([&] { return files_.read_symlink(path); }), theirs};
      }
      default: return list(path);
    }
  }

  bool is_outside(const struct stat& found) const {
    struct stat own {};
    ::fstat(root_.get(), &own);
    const bool is_root = own.st_ino == found.st_ino;
    ::fstatat(root_.get(), "w", &own, 0);
    return is_root || own.st_ino == found.st_ino;
  }

  Answers list(const std::string& path) {
    const auto joined = [](const std::set<std::string>& names) {
      return std::accumulate(names.begin(), names.end(), std::string{});
    };
    const Answer ours = of_library([&] {
      std::set<std::string> names{".4", "..4"};
      for (const DirectoryEntry& entry : files_.list(path))
        names.insert(entry.name + std::to_string(IFTODT(entry.type)));
      return joined(names);
    });
    const int fd = ::openat(root_.get(), path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return {ours, of_kernel(fd)};
    std::set<std::string> names;
    DIR* const directory = ::fdopendir(fd);
    while (const dirent* const entry = ::readdir(directory))  // NOLINT(concurrency-mt-unsafe)
      names.insert(entry->d_name + std::to_string(entry->d_type));
    ::closedir(directory);
    return {ours, of_kernel(0, joined(names))};
  }

  Answers on_contents(std::uint64_t kind, const std::string& path) {
    std::optional<Opened>& slot = opened_.at(random_.below(opened_.size()));
    if (kind < 14 || !slot) return open(slot, path);
    const std::uint64_t offset =
        random_.below(3) * 4096 * random_.below(300) + random_.below(2) * random_.below(5'000);
    std::string bytes = noise(random_, 1 + random_.below(std::uint64_t{2} << random_.below(17)));
    const int fd = slot->theirs.get();
    if (kind < 17) {
      return {of_library([&] { slot->ours.write(offset, bytes); }),
              of_kernel(::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)))};
    }
    if (kind == 17)
      return {of_library([&] { slot->ours.change({.size = offset}); }),
              of_kernel(::ftruncate(fd, static_cast<off_t>(offset)))};
    if (random_.below(8) == 0) files_.sync();
    const ssize_t size = ::pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    const Answer theirs = of_kernel(size, bytes.substr(0, static_cast<std::size_t>(size)));
    return {of_library([&] { return bytes.substr(0, slot->ours.read(offset, bytes)); }), theirs};
  }

  Answers open(std::optional<Opened>& slot, const std::string& path) {
    int flags = std::array{O_RDONLY, O_WRONLY, O_RDWR, O_RDWR}.at(random_.below(4));
    for (const int flag : {O_CREAT, O_CREAT, O_CREAT, O_CREAT, O_EXCL, O_TRUNC, O_NOFOLLOW})
      flags |= random_.below(5) == 0 ? flag : 0;
    const auto mode =
        static_cast<std::uint32_t>(random_.below(4) != 0 ? 0644 : random_.below(01000));
    FileDescriptor fd{::openat(root_.get(), path.c_str(), flags | O_CLOEXEC, mode)};
    const Answer theirs = of_kernel(fd.get());
    const Answer ours = of_library([&] {
      slot = Opened{files_.open_file(path, flags, mode), std::move(fd)};
    });
    // To create a name that is too long and ends in a slash has two faults, and either may count.
    const bool has_both = (flags & O_CREAT) != 0 && ours == describe_errno(ENAMETOOLONG) &&
                          theirs == describe_errno(EISDIR);
    return has_both ? Answers{} : Answers{ours, theirs};
  }

  FileSystem files_;
  FileDescriptor root_;
  Random random_;
  std::array<std::optional<Opened>, 4> opened_;
};

/// As root it plays another user, for whom the modes count.
void play_twins(std::uint64_t seed, std::set<Answer>& answers) {
  const test::TemporaryFolder folder;
  const bool plays = ::geteuid() == 0 && seed % 4 != 0;
  const Credentials who = plays ? Credentials{4711, 4711} : own_credentials();
  std::filesystem::create_directory(folder.path() / "w");
  std::filesystem::permissions(folder.path(), std::filesystem::perms{0755});
  ASSERT_EQ(::chown((folder.path() / "w").c_str(), who.user, who.group), 0);
  on_site(seed, [&](std::deque<Machine>& machines) {
    Machine& machine = add_machine(machines, false, 64 * kMiB);
    machine.connect().make_directory("w");
    machine.connect().change("w", {.owner = who.user, .group = who.group});
    std::optional<Twins> twins{std::in_place,
                               Client::wrap(std::make_shared<Client>(
                                   machine.url(), Options{.log_size = kSmallestLog}, who)),
                               folder.path(), seed};
    const mode_t mask = ::umask(0);
    ::setfsgid(who.group);
    ::setfsuid(who.user);
    for (int i = 0; i < 1'500 && !testing::Test::HasFailure(); ++i) answers.insert(twins->step());
    ::setfsuid(::geteuid());
    ::setfsgid(::getegid());
    ::umask(mask);
    twins.reset();
    EXPECT_THAT(faults_of(machines), testing::IsEmpty());
  });
  test::Process{{"chmod", "-R", "u+rwx", folder.path()}}.wait();
}

TEST(FileSystemAgainstKernel, GivesTheSameResultsAndErrors) {
  std::set<Answer> answers;
  for (std::uint64_t seed = 1; seed <= seed_count(16) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    play_twins(seed, answers);
  }
  for (const int number : {ENOENT, EEXIST, ENOTDIR, EISDIR, ENOTEMPTY, EINVAL, ELOOP, EACCES, EPERM,
                           EBADF, EBUSY, ENAMETOOLONG})
    EXPECT_THAT(answers, testing::Contains(describe_errno(number)));
}

TEST(FileSystemAgainstKernel, FollowsNoLinkBeforeASlashToCreateAFile) {
  on_site(1, [](std::deque<Machine>& machines) {
    const FileSystem files = add_machine(machines, false, 64 * kMiB).connect();
    files.make_symlink("loop", "loop");
    files.make_symlink("loop/", "link");
    EXPECT_EQ(of_library([&] { files.open_file("link", O_CREAT | O_WRONLY, 0644); }),
              describe_errno(EISDIR));
  });
}

}  // namespace
}  // namespace pippin::fs
