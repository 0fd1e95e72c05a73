#pragma once

#include <array>
#include <cstddef>

namespace pippin::ycsb {

/// Requests are generated in blocks of this size, with each step of generation applied to the whole
/// block. A step is then a short loop, which the compiler can vectorize and whose iterations the
/// processor can overlap.
inline constexpr std::size_t kBlockSize = 64;

template <class T, std::size_t kPerRequest = 1>
using Block = std::array<T, kPerRequest * kBlockSize>;

#ifdef __x86_64__

template <class Loops>
[[gnu::target("avx2,bmi2"), gnu::flatten]] void run_with_avx2(const Loops& loops) {
  loops();
}

/// Runs `loops` as compiled for wide vectors, if this processor has them.
template <class Loops>
void run_vectorized(const Loops& loops) {
  const bool wide = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
  wide ? run_with_avx2(loops) : loops();
}

#else

template <class Loops>
void run_vectorized(const Loops& loops) {
  loops();
}

#endif

}  // namespace pippin::ycsb
