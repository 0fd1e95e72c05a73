#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

namespace pippin::runtime {

/// A group of Linux's resctrl, whose threads may fill only some ways of the last-level cache. It is
/// removed when this goes. The calls block.
class CacheWays {
 public:
  /// `root` is where resctrl is mounted. If it is not, or refuses, there are no ways to divide.
  explicit CacheWays(const std::filesystem::path& root);
  CacheWays(const CacheWays&) = delete;
  CacheWays& operator=(const CacheWays&) = delete;
  ~CacheWays();

  /// 0 if the cache cannot be partitioned.
  unsigned count() const { return count_; }

  /// Gives the group so many ways, or the nearest number that the processor allows. With 0, all.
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
