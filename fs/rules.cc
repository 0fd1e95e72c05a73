#include "fs/rules.h"

#include <unistd.h>

#include <algorithm>

#include "base/fail.h"

namespace pippin::fs {
namespace {

constexpr std::uint32_t kPermissions = 07777;
constexpr std::uint32_t kMostLinks = 1 << 30;

Errc kind_of(int number) {
  switch (number) {
    case ENOENT:
    case ESTALE: return Errc::kNotFound;
    case EACCES:
    case EPERM: return Errc::kDenied;
    case ENOSPC: return Errc::kFull;
    case EIO: return Errc::kFailed;
    default: return Errc::kInvalidArgument;
  }
}

void refuse_if(bool condition, int number) {
  if (condition) [[unlikely]]
    refuse(number);
}

bool is_in_group(const Credentials& who, std::uint32_t group) {
  return who.group == group || std::ranges::count(who.groups, group) != 0;
}

class Rules {
 public:
  Rules(Site& site, std::int64_t time) : site_{site}, who_{site.credentials()}, time_{time} {}

  void operator()(const Make& make) {
    Inode& parent = site_.write(make.parent);
    refuse_if(named(parent, make.name) != nullptr, EEXIST);
    check_may_add(parent, make.name);
    const std::uint32_t type = make.mode & S_IFMT;
    refuse_if(
        !S_ISREG(type) && !S_ISDIR(type) && !S_ISLNK(type) && !S_ISFIFO(type) && !S_ISSOCK(type),
        EPERM);
    refuse_if(
        (type == S_IFLNK) == make.target.empty() || make.target.find('\0') != std::string::npos,
        EINVAL);
    refuse_if(make.target.size() > kLongestPath, ENAMETOOLONG);
    refuse_if(!is_root() && (make.owner != who_.user || !is_in_group(who_, make.group)), EPERM);

    const bool inherits = (parent.attributes.mode & S_ISGID) != 0;
    Inode& made = site_.create(make.inode);
    made.target = make.target;
    made.attributes = {
        .mode = type | (make.mode & kPermissions) | (inherits && S_ISDIR(type) ? S_ISGID : 0),
        .links = S_ISDIR(type) ? 2U : 1U,
        .owner = make.owner,
        .group = inherits ? parent.attributes.group : make.group,
        .size = S_ISDIR(type) ? kBlockSize : make.target.size(),
        .accessed = time_,
        .modified = time_,
        .changed = time_,
        .parent = S_ISDIR(type) ? make.parent : 0};
    add_name(parent, make.name, {make.inode, type});
  }

  void operator()(const Link& link) {
    Inode& parent = site_.write(link.parent);
    refuse_if(named(parent, link.name) != nullptr, EEXIST);
    check_may_add(parent, link.name);
    refuse_if(site_.read(link.inode).attributes.is_directory(), EPERM);
    Attributes& linked = site_.write(link.inode).attributes;
    refuse_if(linked.links == 0, ENOENT);
    refuse_if(linked.links == kMostLinks, EMLINK);
    ++linked.links;
    linked.changed = time_;
    add_name(parent, link.name, {link.inode, linked.mode & S_IFMT});
  }

  void operator()(const Remove& remove) {
    Inode& parent = site_.write(remove.parent);
    const Child child = existing(parent, remove.name);
    Inode& victim = site_.write(child.inode);
    check_may_remove(parent, victim, remove.is_directory);
    refuse_if(!victim.children().empty(), ENOTEMPTY);
    remove_name(parent, remove.name, child);
    drop_link(child.inode, victim);
  }

  void operator()(const Rename& rename) {
    Inode& from = site_.write(rename.from);
    Inode& to = site_.write(rename.to);
    const Child moved = existing(from, rename.old_name);
    const Child* const found = named(to, rename.new_name);
    const std::optional<Child> replaced = found != nullptr ? std::optional{*found} : std::nullopt;
    refuse_if(replaced && !rename.may_replace, EEXIST);
    const bool is_across = rename.from != rename.to;
    refuse_if(is_across && S_ISDIR(moved.type) && is_within(rename.to, moved.inode), EINVAL);
    refuse_if(
        is_across && replaced && S_ISDIR(replaced->type) && is_within(rename.from, replaced->inode),
        ENOTEMPTY);
    if (replaced && replaced->inode == moved.inode) return;

    Inode& mover = site_.write(moved.inode);
    Inode* const victim = replaced ? &site_.write(replaced->inode) : nullptr;
    check_may_remove(from, mover, S_ISDIR(moved.type));
    victim != nullptr ? check_may_remove(to, *victim, S_ISDIR(moved.type))
                      : check_may_add(to, rename.new_name);
    if (is_across && S_ISDIR(moved.type)) check_access(mover.attributes, who_, W_OK);
    refuse_if(victim != nullptr && !victim->children().empty(), ENOTEMPTY);

    remove_name(from, rename.old_name, moved);
    if (replaced) {
      remove_name(to, rename.new_name, *replaced);
      drop_link(replaced->inode, *victim);
    }
    add_name(to, rename.new_name, moved);
    if (S_ISDIR(moved.type)) mover.attributes.parent = rename.to;
    mover.attributes.changed = time_;
  }

  void operator()(const Alter& alter) {
    Inode& inode = site_.write(alter.inode);
    Attributes& own = inode.attributes;
    if (alter.size) check_may_write(own);
    refuse_if(alter.size > kLargestFile, EFBIG);
    refuse_if(!is_root() && alter.owner.value_or(own.owner) != own.owner, EPERM);
    refuse_if(!is_root() && alter.group.value_or(own.group) != own.group &&
                  !is_in_group(who_, *alter.group),
              EPERM);
    // Anyone who may write the file may also set its times to the current time.
    const bool backdates =
        alter.accessed.value_or(time_) != time_ || alter.modified.value_or(time_) != time_;
    refuse_if(!owns(own) && (alter.mode || alter.owner || alter.group || backdates), EPERM);
    if (!owns(own)) check_access(own, who_, W_OK);

    if (alter.size) truncate(inode, *alter.size);
    if ((alter.owner || alter.group) && !own.is_directory()) drop_privileges(own);
    own.owner = alter.owner.value_or(own.owner);
    own.group = alter.group.value_or(own.group);
    if (alter.mode) own.mode = (own.mode & S_IFMT) | (*alter.mode & kPermissions);
    if (alter.mode && !is_root() && !is_in_group(who_, own.group)) own.mode &= ~S_ISGID;
    own.accessed = alter.accessed.value_or(own.accessed);
    own.modified = alter.modified.value_or(own.modified);
    own.changed = time_;
  }

  void operator()(const WriteBlock& write) {
    const auto& [index, block] = write.placed;
    Inode& inode = site_.write(write.inode);
    check_may_write(inode.attributes);
    refuse_if(block.stored > kBlockSize || block.valid != block.stored, EINVAL);
    refuse_if(inode.block_count() == kMostBlocksOfFile && inode.block(index).number == 0, EFBIG);
    site_.take_block(block.number);
    site_.set_block(inode, index, block);
    inode.attributes.size = std::max(inode.attributes.size, index * kBlockSize + block.valid);
    note_writing(inode.attributes);
  }

  void operator()(const Forget& forget) {
    refuse_if(site_.write(forget.inode).attributes.links != 0, EBUSY);
    site_.destroy(forget.inode);
  }

  void operator()(const Release& release) { site_.release(release); }

 private:
  bool is_root() const { return who_.user == 0; }
  bool owns(const Attributes& attributes) const {
    return is_root() || who_.user == attributes.owner;
  }

  const Child* named(const Inode& directory, std::string_view name) const {
    const Child* const child = find_child(directory, name, who_);
    refuse_if(name.empty() || name == "." || name == ".." ||
                  name.find_first_of(std::string_view{"/\0", 2}) != std::string_view::npos,
              EINVAL);
    return child;
  }

  Child existing(const Inode& directory, std::string_view name) const {
    const Child* const child = named(directory, name);
    if (child == nullptr) refuse(ENOENT);
    return *child;
  }

  bool is_within(InodeNumber directory, InodeNumber ancestor) {
    while (directory != ancestor && directory != kRoot)
      directory = site_.read(directory).attributes.parent;
    return directory == ancestor;
  }

  void check_may_add(const Inode& directory, std::string_view name) const {
    refuse_if(directory.attributes.links == 0, ENOENT);
    check_access(directory.attributes, who_, W_OK);
    refuse_if(directory.weight() + name.size() > kHeaviestDirectory, ENOSPC);
  }

  void check_may_remove(const Inode& directory, const Inode& victim, bool as_directory) const {
    check_access(directory.attributes, who_, W_OK);
    refuse_if((directory.attributes.mode & S_ISVTX) != 0 && !owns(directory.attributes) &&
                  !owns(victim.attributes),
              EPERM);
    refuse_if(victim.attributes.is_directory() != as_directory, as_directory ? ENOTDIR : EISDIR);
  }

  /// An agent does not know how a file was opened. So, as in NFS, the file's owner may always
  /// write.
  void check_may_write(const Attributes& file) const {
    refuse_if(!file.is_file(), file.is_directory() ? EISDIR : EINVAL);
    if (!owns(file)) check_access(file, who_, W_OK);
  }

  void add_name(Inode& directory, std::string_view name, Child child) {
    site_.set_child(directory, name, child);
    directory.attributes.links += S_ISDIR(child.type) ? 1 : 0;
    directory.attributes.modified = directory.attributes.changed = time_;
  }

  void remove_name(Inode& directory, std::string_view name, Child child) {
    site_.set_child(directory, name, std::nullopt);
    directory.attributes.links -= S_ISDIR(child.type) ? 1 : 0;
    directory.attributes.modified = directory.attributes.changed = time_;
  }

  void drop_link(InodeNumber number, Inode& inode) {
    Attributes& own = inode.attributes;
    own.links = own.is_directory() ? 0 : own.links - 1;
    own.changed = time_;
    // A removed directory may outlive its parent, and must not refer to a deleted inode.
    if (own.is_directory()) own.parent = kRoot;
    if (own.links == 0) site_.note_orphan(number);
  }

  void truncate(Inode& inode, std::uint64_t size) {
    for (auto [index, block] : inode.blocks(size / kBlockSize)) {
      block.valid =
          index == size / kBlockSize ? std::min<std::uint16_t>(block.valid, size % kBlockSize) : 0;
      site_.set_block(inode, index, block.valid != 0 ? block : Block{});
    }
    inode.attributes.size = size;
    note_writing(inode.attributes);
  }

  void note_writing(Attributes& file) const {
    file.modified = file.changed = time_;
    if (!is_root()) drop_privileges(file);
  }

  static void drop_privileges(Attributes& file) {
    file.mode &= ~(S_ISUID | ((file.mode & S_IXGRP) != 0 ? S_ISGID : 0));
  }

  Site& site_;
  const Credentials& who_;
  std::int64_t time_;
};

}  // namespace

FileError::FileError(int number, const std::string& message)
    : Error{kind_of(number), message}, number_{number} {}

void refuse(int number) { throw FileError{number, describe_errno(number)}; }

Credentials own_credentials() {
  std::vector<gid_t> groups(static_cast<std::size_t>(std::max(::getgroups(0, nullptr), 0)));
  groups.resize(static_cast<std::size_t>(
      std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0)));
  return {::geteuid(), ::getegid(), std::move(groups)};
}

void apply(const Entry& entry, Site& site) { std::visit(Rules{site, entry.time}, entry.change); }

std::size_t weight_of(const Entry& entry) {
  if (const auto* const make = std::get_if<Make>(&entry.change))
    return Inode::kBareWeight + Inode::kNameWeight + make->name.size() + make->target.size();
  if (const auto* const link = std::get_if<Link>(&entry.change))
    return Inode::kNameWeight + link->name.size();
  const auto* const rename = std::get_if<Rename>(&entry.change);
  return rename != nullptr
             ? rename->new_name.size() - std::min(rename->new_name.size(), rename->old_name.size())
             : 0;
}

void check_access(const Attributes& attributes, const Credentials& who, unsigned wanted) {
  if (who.user == 0) return;
  const unsigned shift = who.user == attributes.owner         ? 6
                         : is_in_group(who, attributes.group) ? 3
                                                              : 0;
  refuse_if((attributes.mode >> shift & wanted) != wanted, EACCES);
}

const Child* find_child(const Inode& directory, std::string_view name, const Credentials& who) {
  refuse_if(!directory.attributes.is_directory(), ENOTDIR);
  check_access(directory.attributes, who, X_OK);
  refuse_if(name.size() > kLongestName, ENAMETOOLONG);
  return directory.child(name);
}

}  // namespace pippin::fs
