#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "base/bytes.h"

namespace pippin::sched {

/// A queue from any thread to one core. Checking an empty inbox costs a plain load.
template <class T>
class alignas(kCacheLine) Inbox {
 public:
  /// Any thread may call this. The caller must then wake the core.
  void post(T item) {
    const std::scoped_lock lock{mutex_};
    posted_.push_back(std::move(item));
    has_mail_ = true;
  }

  bool has_mail() const { return has_mail_.load(std::memory_order_relaxed); }

  /// For the core: passes each item to `take`.
  template <class Take>
  void drain(Take take) {
    {
      const std::scoped_lock lock{mutex_};
      taken_.swap(posted_);
      has_mail_ = false;
    }
    for (T& item : taken_) take(item);
    taken_.clear();
  }

 private:
  std::atomic<bool> has_mail_ = false;
  std::mutex mutex_;
  std::vector<T> posted_;
  std::vector<T> taken_;
};

}  // namespace pippin::sched
