#include "base/fork_guard.h"

#include <pthread.h>

namespace pippin {
namespace {

// It prefers readers, so a guard inside another does not wait for a `fork` that waits for it.
pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

[[maybe_unused]] const int kMakesForkWait = ::pthread_atfork(
    [] { ::pthread_rwlock_wrlock(&fork_lock); }, [] { ::pthread_rwlock_unlock(&fork_lock); },
    // The lock knows its holder by a thread's id, and the child has another.
    [] { ::pthread_rwlock_init(&fork_lock, nullptr); });

}  // namespace

ForkGuard::ForkGuard() { ::pthread_rwlock_rdlock(&fork_lock); }

ForkGuard::~ForkGuard() { ::pthread_rwlock_unlock(&fork_lock); }

}  // namespace pippin
