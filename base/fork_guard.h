#pragma once

#include <atomic>
#include <mutex>

// The child of a `fork` has only the thread that called it. A lock that another thread held at that
// moment stays locked in the child forever, and so does a static variable that it was
// initializing.
namespace pippin {

/// While any thread holds a `ForkGuard`, `fork` waits. Use it around short code that takes a
/// process-wide lock, such as a call of OpenSSL. Guards may nest. Their holder must neither park
/// nor fork.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

/// Holds a mutex that the whole process shares, inside a `ForkGuard`.
class ProcessLock {
 public:
  explicit ProcessLock(std::mutex& mutex) : lock_{mutex} {}

 private:
  ForkGuard guard_;
  std::scoped_lock<std::mutex> lock_;
};

/// A static variable that is safe with `fork`. Returns the result of the first call of the lambda
/// `make` that does not throw. The result is never destroyed, since a runtime may still be running
/// when `exit` runs destructors.
template <class Make>
auto& once(Make make) {
  using Result = decltype(make());
  static constinit std::atomic<Result*> made = nullptr;
  if (Result* const known = made.load(std::memory_order_acquire)) [[likely]]
    return *known;
  const ForkGuard guard;
  static auto* const kResult = new Result(make());
  made.store(kResult, std::memory_order_release);
  return *kResult;
}

}  // namespace pippin
