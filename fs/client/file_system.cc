#include <pippin/fs/file_system.h>

#include "fs/agent/embedded.h"
#include "fs/client/paths.h"

namespace pippin::fs {
namespace {

/// Runs an operation, and adds `path` to the message of any `FileError`.
template <class Work>
auto on_path(Client& client, std::string_view path, Work work) {
  try {
    return client.atomically(work);
  } catch (const FileError& error) {
    throw FileError{error.number(), fmt::format("{}: {}", quote(path), error.what())};
  }
}

InodeNumber inode_at(const Place& place) {
  if (place.child.inode == 0) refuse(ENOENT);
  if (place.has_slash && !S_ISDIR(place.child.type)) refuse(ENOTDIR);
  return place.child.inode;
}

Place vacancy_at(Client& client, std::string_view path, bool is_for_directory) {
  Place place = resolve(client, path, Last::kAsItIs);
  if (place.child.inode != 0) refuse(EEXIST);
  if (place.has_slash && !is_for_directory) refuse(ENOENT);
  return place;
}

InodeNumber make_at(Client& client, const Place& place, std::uint32_t mode,
                    std::string_view target = {}) {
  const InodeNumber number = client.new_number();
  const Credentials& who = client.credentials();
  client.commit(Make{place.parent, place.name, number, mode, who.user, who.group, target});
  return number;
}

std::optional<Status> status_at(Client& client, std::string_view path, Last last) try {
  return on_path(client, path, [&]() -> std::optional<Status> {
    const Place place = resolve(client, path, last);
    if (place.child.inode == 0) return std::nullopt;
    return client.status(inode_at(place));
  });
} catch (const FileError& error) {
  if (error.number() != ENOENT) throw;
  return std::nullopt;
}

InodeNumber open_at(Client& client, std::string_view path, int flags, std::uint32_t mode) {
  const bool creates = (flags & O_CREAT) != 0;
  const bool is_exclusive = creates && (flags & O_EXCL) != 0;
  if (creates) {
    const Place last = resolve(client, path, Last::kAsItIs);
    if (last.has_slash && last.is_named()) refuse(EISDIR);
    if (last.child.inode == 0) return make_at(client, last, S_IFREG | (mode & ~S_IFMT));
    if (is_exclusive) refuse(EEXIST);
  }
  const Last usual = creates ? Last::kFollowedUnlessBeforeSlash : Last::kFollowed;
  const Place place =
      resolve(client, path, (flags & O_NOFOLLOW) != 0 ? Last::kFollowedBeforeSlash : usual);
  if (creates && (place.has_slash || S_ISDIR(place.child.type))) refuse(EISDIR);
  if (creates && place.child.inode == 0) return make_at(client, place, S_IFREG | (mode & ~S_IFMT));

  const InodeNumber number = inode_at(place);
  const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
  if (S_ISLNK(place.child.type)) refuse(ELOOP);
  if (S_ISDIR(place.child.type) && writes) refuse(EISDIR);
  const Attributes& attributes = (writes ? client.write(number) : client.read(number)).attributes;
  check_access(attributes, client.credentials(),
               ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0) | (writes ? W_OK : 0));
  if ((flags & O_TRUNC) != 0) client.change(number, {.size = 0});
  return number;
}

}  // namespace

File::File(std::shared_ptr<Client> client, std::uint64_t inode, int flags)
    : client_{std::move(client)}, inode_{inode}, flags_{flags} {
  client_->hold(inode);
}

File::File(File&& other) noexcept
    : client_{std::move(other.client_)}, inode_{other.inode_}, flags_{other.flags_} {}

File& File::operator=(File other) noexcept {
  std::swap(client_, other.client_);
  std::swap(inode_, other.inode_);
  std::swap(flags_, other.flags_);
  return *this;
}

File::~File() {
  if (client_) client_->drop(inode_);
}

Client& File::client(int forbidden_access) const {
  if (!client_ || (flags_ & O_ACCMODE) == forbidden_access) refuse(EBADF);
  return *client_;
}

std::size_t File::read(std::uint64_t offset, std::span<char> into) const {
  return client(O_WRONLY).read_file(inode_, offset, into);
}

void File::write(std::uint64_t offset, std::string_view bytes) const {
  client(O_RDONLY).write_file(inode_, offset, bytes);
}

void File::append(std::string_view bytes) const {
  client(O_RDONLY).write_file(inode_, std::nullopt, bytes);
}

Status File::status() const {
  return client().atomically([this] { return client_->status(inode_); });
}

void File::change(const Change& change) const {
  if (change.size && (flags_ & O_ACCMODE) == O_RDONLY) refuse(EINVAL);
  client().atomically([&] { client_->change(inode_, change); });
}

void File::sync() const { client().sync(); }

FileSystem FileSystem::open(const std::string& data_dir, const Options& options) {
  const auto agent = std::make_shared<EmbeddedAgent>(data_dir, options.size);
  return FileSystem{Client::make(agent->url(), options, own_credentials(), agent)};
}

FileSystem FileSystem::connect(std::string_view url, const Options& options) {
  return FileSystem{Client::make(url, options, own_credentials())};
}

File FileSystem::open_file(std::string_view path, int flags, std::uint32_t mode) const {
  constexpr int kKnown = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
  if ((flags & ~kKnown) != 0 || (flags & O_ACCMODE) == O_ACCMODE) {
    throw FileError{EINVAL, fmt::format("{}: the flags {:#o} are not offered; for O_APPEND call "
                                        "File::append, and for O_SYNC File::sync",
                                        quote(path), flags)};
  }
  return on_path(*client_, path, [&] {
    return File{client_, open_at(*client_, path, flags, mode), flags};
  });
}

void FileSystem::make_directory(std::string_view path, std::uint32_t mode) const {
  on_path(*client_, path, [&] {
    make_at(*client_, vacancy_at(*client_, path, true), S_IFDIR | (mode & (S_ISVTX | ACCESSPERMS)));
  });
}

void FileSystem::make_symlink(std::string_view target, std::string_view path) const {
  on_path(*client_, path, [&] {
    if (target.empty()) refuse(ENOENT);
    make_at(*client_, vacancy_at(*client_, path, false), S_IFLNK | ACCESSPERMS, target);
  });
}

void FileSystem::make_link(std::string_view existing, std::string_view path) const {
  on_path(*client_, path, [&] {
    const InodeNumber number = inode_at(resolve(*client_, existing, Last::kFollowedBeforeSlash));
    const Place place = vacancy_at(*client_, path, false);
    client_->commit(Link{place.parent, place.name, number});
  });
}

void FileSystem::remove(std::string_view path) const {
  on_path(*client_, path, [&] {
    const Place place = resolve(*client_, path, Last::kAsItIs);
    inode_at(place);
    if (!place.is_named() || place.has_slash) refuse(EISDIR);
    client_->commit(Remove{place.parent, place.name, false});
  });
}

void FileSystem::remove_directory(std::string_view path) const {
  on_path(*client_, path, [&] {
    const Place place = resolve(*client_, path, Last::kAsItIs);
    if (!place.is_named())
      refuse(place.name.empty() ? EBUSY : place.name == "." ? EINVAL : ENOTEMPTY);
    client_->commit(Remove{place.parent, place.name, true});
  });
}

void FileSystem::rename(std::string_view from, std::string_view to) const {
  on_path(*client_, from, [&] {
    const Place source = resolve(*client_, from, Last::kAsItIs);
    const Place target = resolve(*client_, to, Last::kAsItIs);
    if (!source.is_named() || !target.is_named()) refuse(EBUSY);
    inode_at(source);
    if (target.has_slash && !S_ISDIR(source.child.type)) refuse(ENOTDIR);
    client_->commit(Rename{source.parent, source.name, target.parent, target.name});
  });
}

void FileSystem::change(std::string_view path, const Change& change) const {
  on_path(*client_, path, [&] {
    const InodeNumber number = inode_at(resolve(*client_, path, Last::kFollowed));
    const Attributes& attributes = client_->write(number).attributes;
    if (change.size && attributes.is_file()) check_access(attributes, client_->credentials(), W_OK);
    client_->change(number, change);
  });
}

std::optional<Status> FileSystem::status(std::string_view path) const {
  return status_at(*client_, path, Last::kFollowed);
}

std::optional<Status> FileSystem::link_status(std::string_view path) const {
  return status_at(*client_, path, Last::kFollowedBeforeSlash);
}

std::string FileSystem::read_symlink(std::string_view path) const {
  return on_path(*client_, path, [&] {
    const Inode& inode =
        client_->read(inode_at(resolve(*client_, path, Last::kFollowedBeforeSlash)));
    if (!inode.attributes.is_symlink()) refuse(EINVAL);
    return inode.target;
  });
}

std::vector<DirectoryEntry> FileSystem::list(std::string_view path) const {
  return on_path(*client_, path,
                 [&] { return client_->list(inode_at(resolve(*client_, path, Last::kFollowed))); });
}

Usage FileSystem::usage() const { return client_->usage(); }

void FileSystem::sync() const { client_->sync(); }

}  // namespace pippin::fs
