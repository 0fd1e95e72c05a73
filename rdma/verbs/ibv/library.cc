#include "rdma/verbs/ibv/library.h"

#include <pthread.h>

#include <atomic>

#include "base/fork_guard.h"

namespace pippin::rdma::verbs {
namespace {

constinit std::atomic<const Library*> library_of_process = nullptr;

[[maybe_unused]] const int kForgetsLibraryInChild =
    ::pthread_atfork(nullptr, nullptr, [] { library_of_process = nullptr; });

// librdmacm keeps each device open for good, and the kernel lets only the process that opened a
// device use it. So the child of a fork loads a copy of the library, which has opened nothing.
const Library& load_library() {
  static const Library* first = nullptr;
  static std::mutex mutex;
  const ProcessLock lock{mutex};
  if (library_of_process == nullptr) {
    library_of_process =
        first == nullptr ? first = new Library : new Library{first->library.load_copy()};
  }
  return *library_of_process;
}

}  // namespace

const Library& library() {
  const Library* const known = library_of_process;
  return known != nullptr ? *known : load_library();
}

}  // namespace pippin::rdma::verbs
