#pragma once

#include <cstddef>

#include <boost/context/detail/fcontext.hpp>

#include "base/bytes.h"
#include "base/sanitizers.h"

namespace pippin::sched {

/// The per-thread variables that blocking code takes for its own, and that must therefore follow
/// each fiber across a switch.
struct ThreadVariables {
  /// `__cxa_eh_globals` of the Itanium C++ ABI.
  struct Exceptions {
    bool any() const { return (reinterpret_cast<std::uintptr_t>(caught) | uncaught) != 0; }

    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  static ThreadVariables of_this_thread();

  Exceptions* exceptions = nullptr;
  int* error_number = nullptr;
};

#if defined(__x86_64__) && !defined(__AVX512F__) && !defined(__APX_F__)
/// Boost's `jump_fcontext` is made to be called, but leaves by a jump. That would put the
/// processor's stack of return addresses out of step, and every later return would be mispredicted.
/// This enters it by a jump too. It needs `-mno-red-zone`.
[[gnu::always_inline]] inline boost::context::detail::transfer_t jump(void* to, void* data) {
  boost::context::detail::transfer_t from;
  asm volatile(
      "leaq 1f(%%rip), %%rax\n"
      "pushq %%rax\n"
      "jmp jump_fcontext@PLT\n"
      "1:"
      : "=a"(from.fctx), "=d"(from.data), "+D"(to), "+S"(data)
      :
      : "rcx", "r8", "r9", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6",
        "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "st", "st(1)",
        "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)", "cc", "memory");
  return from;
}
#else
inline constexpr auto& jump = boost::context::detail::jump_fcontext;
#endif

/// A place to resume: a fiber, or the thread's own stack.
class Context {
 public:
  using Transfer = boost::context::detail::transfer_t;

  /// The context of whatever first switches away from it.
  Context() = default;

  /// A context that starts in `entry`, which must call `enter` first and never return.
  Context(MutableBytes stack, void (*entry)(Transfer));

  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
#if defined(PIPPIN_TSAN)
  ~Context();
#endif

  /// Suspends this context, which must be running, and returns when something switches back.
  [[gnu::always_inline]] void switch_to(Context& next) {
    void* const target = next.stack_pointer_;
    announce_leaving(next);
    enter(jump(target, this));
  }

  /// Completes a switch to this context.
  [[gnu::always_inline]] void enter(Transfer transfer) {
    auto& previous = *static_cast<Context*>(transfer.data);
    announce_arrival(previous);
    previous.stack_pointer_ = transfer.fctx;
  }

  /// Where the live frames of a suspended context begin.
  const std::byte* stack_pointer() const { return static_cast<const std::byte*>(stack_pointer_); }

 private:
  void* stack_pointer_ = nullptr;

#if defined(PIPPIN_ASAN)
  void announce_leaving(Context& next);
  void announce_arrival(Context& previous);

  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
  void* fake_stack_ = nullptr;
#elif defined(PIPPIN_TSAN)
  void announce_leaving(Context& next);
  void announce_arrival(Context&) {}

  void* tsan_fiber_ = nullptr;
  bool owns_tsan_fiber_ = false;
#else
  void announce_leaving(Context&) {}
  void announce_arrival(Context&) {}
#endif
};

}  // namespace pippin::sched
