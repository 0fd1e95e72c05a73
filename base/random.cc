#include "base/random.h"

#include <unistd.h>

#include "base/fail.h"

namespace pippin {

std::uint64_t entropy() {
  std::uint64_t word = 0;
  require(::getentropy(&word, sizeof word) == 0, "the kernel gives no random numbers");
  return word;
}

}  // namespace pippin
