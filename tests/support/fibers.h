#pragma once

#include "tests/support/stepper.h"

namespace pippin::test {

inline void on_one_core(FunctionRef<void()> main) { Stepper{1, 0}.run(main); }

/// Calls a function when it is destroyed.
template <class Fn>
struct Finally {
  ~Finally() { fn(); }
  Fn fn;
};
template <class Fn>
Finally(Fn) -> Finally<Fn>;

}  // namespace pippin::test
