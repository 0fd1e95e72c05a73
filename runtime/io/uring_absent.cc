#include "runtime/reactor.h"

namespace pippin::runtime {

const bool kUringIsBuiltIn = false;

std::unique_ptr<Reactor> open_uring(Core& /*core*/, int& refusal) {
  refusal = probe_uring();
  return nullptr;
}

int probe_uring() { return ENOSYS; }

}  // namespace pippin::runtime
