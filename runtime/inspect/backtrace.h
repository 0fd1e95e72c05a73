#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "sched/fiber_state.h"

struct Dwfl;

namespace pippin::runtime {

/// A copy of a fiber's innermost frames, which can be unwound later, on any thread.
struct StackSample {
  static constexpr std::size_t kLargest = 64 * kKiB;

  /// Samples a parked fiber of the calling core.
  static StackSample of_parked(const sched::FiberState& fiber);

  /// Copies as much of the stack as fits in `bytes`. Safe in a signal handler.
  void take(const sched::Stack& stack, const sched::Registers& where) noexcept;

  sched::Registers registers{};
  std::vector<std::byte> bytes{};
  std::size_t size = 0;
};

/// Turns samples into backtraces, from the symbols and debug information of this process.
class Symbolizer {
 public:
  Symbolizer();
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;
  ~Symbolizer();

  /// An indented line for each frame. Empty where Pippin cannot read this processor's registers.
  /// Without libdw, the first call returns a line that says so, and the others nothing.
  std::string backtrace(const StackSample& sample);

 private:
  std::string describe(std::uintptr_t address) const;

  std::string excuse_;
  Dwfl* session_ = nullptr;
  const StackSample* sample_ = nullptr;
};

}  // namespace pippin::runtime
