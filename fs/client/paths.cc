#include "fs/client/paths.h"

namespace pippin::fs {

Place resolve(Client& client, std::string_view path, Last last) {
  constexpr unsigned kMostSymlinks = 40;
  if (path.empty()) refuse(ENOENT);
  if (path.size() > kLongestPath) refuse(ENAMETOOLONG);
  if (path.find('\0') != std::string_view::npos) refuse(EINVAL);
  std::string expanded;
  InodeNumber at = kRoot;
  for (unsigned symlinks = 0;;) {
    path.remove_prefix(std::min(path.find_first_not_of('/'), path.size()));
    if (path.empty()) return {at, {}, {at, S_IFDIR}, true};
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(name.size());
    const bool is_last = path.find_first_not_of('/') == std::string_view::npos;

    const Inode& directory = client.read(at);
    const Child* const found = find_child(directory, name, client.credentials());
    const Child child = name == "."        ? Child{at, S_IFDIR}
                        : name == ".."     ? Child{directory.attributes.parent, S_IFDIR}
                        : found != nullptr ? *found
                                           : Child{};
    const bool follows =
        !is_last || last == Last::kFollowed ||
        last == (path.empty() ? Last::kFollowedUnlessBeforeSlash : Last::kFollowedBeforeSlash);
    if (S_ISLNK(child.type) && follows) {
      if (++symlinks > kMostSymlinks) refuse(ELOOP);
      expanded = client.read(child.inode).target + std::string{path};
      path = expanded;
      if (path.starts_with('/')) at = kRoot;
    } else if (is_last) {
      return {at, std::string{name}, child, !path.empty()};
    } else if (!S_ISDIR(child.type)) {
      refuse(child.inode == 0 ? ENOENT : ENOTDIR);
    } else {
      at = child.inode;
    }
  }
}

}  // namespace pippin::fs
