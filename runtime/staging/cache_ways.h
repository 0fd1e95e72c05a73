#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

namespace pippin::runtime {

/// A group of Linux's resctrl, whose threads may fill only some ways of the last-level cache. The
/// destructor removes the group. The calls block.
class CacheWays {
 public:
  /// `root` is where resctrl is mounted. If it is not mounted, or refuses a new group, `count()` is
  /// 0.
  explicit CacheWays(const std::filesystem::path& root);
  CacheWays(const CacheWays&) = delete;
  CacheWays& operator=(const CacheWays&) = delete;
  ~CacheWays();

  /// The number of ways of the cache, or 0 if the cache cannot be partitioned.
  unsigned count() const { return count_; }

  /// Lets the group fill `ways` ways, or the nearest number that the processor allows. 0 means all.
  void allow(unsigned ways) const;

  /// Moves a thread into the group, or out of it.
  void place(pid_t thread, bool is_inside) const;

 private:
  std::filesystem::path root_;
  std::filesystem::path group_;
  std::vector<std::string> caches_;
  unsigned count_ = 0;
  unsigned fewest_ = 1;
};

}  // namespace pippin::runtime
