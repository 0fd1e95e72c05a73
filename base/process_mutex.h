#pragma once

#include <pthread.h>

#include <mutex>

namespace pippin {

/// The mutex of some state that the whole process shares, one for each `Owner`. `fork` waits until
/// it is free, so that no child finds it locked by a thread that the child does not have. Whoever
/// holds one must not take another.
template <class Owner>
std::mutex& process_mutex() {
  static constinit std::mutex mutex;
  constexpr auto kUnlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int kRegistered =
      ::pthread_atfork([] { mutex.lock(); }, kUnlock, kUnlock);
  return mutex;
}

}  // namespace pippin
