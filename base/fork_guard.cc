#include "base/fork_guard.h"

#include <pthread.h>

namespace pippin {
namespace {

// This lock prefers readers. Otherwise a nested guard would wait for a `fork` that is waiting for
// the outer guard.
pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

[[maybe_unused]] const int kMakesForkWait = ::pthread_atfork(
    [] { ::pthread_rwlock_wrlock(&fork_lock); }, [] { ::pthread_rwlock_unlock(&fork_lock); },
    // The child cannot unlock: the lock knows its holder by thread ID, and the child's ID differs.
    [] { ::pthread_rwlock_init(&fork_lock, nullptr); });

}  // namespace

ForkGuard::ForkGuard() { ::pthread_rwlock_rdlock(&fork_lock); }

ForkGuard::~ForkGuard() { ::pthread_rwlock_unlock(&fork_lock); }

}  // namespace pippin
