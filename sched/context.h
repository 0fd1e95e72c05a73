#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/sanitizers.h"

// Other processors switch through Boost.Context. So does the TSan build, to keep that path tested.
#if defined(__x86_64__) && !defined(__APX_F__) && !defined(PIPPIN_TSAN)
#define PIPPIN_INLINE_SWITCH
#else
#include <boost/context/detail/fcontext.hpp>
#endif

namespace pippin::sched {

/// What `<cfenv>` controls, such as the rounding direction.
///
/// x86-64 keeps the modes twice, in the x87 and in the SSE unit, and `<cfenv>` sets both copies.
/// Reading the SSE copy would make a switch a quarter slower, so only the x87 copy is read to tell
/// whether a fiber has changed the modes.
struct FloatModes {
#ifdef PIPPIN_INLINE_SWITCH
  static FloatModes current() {
    FloatModes modes;
    asm volatile("stmxcsr %0\nfnstcw %1" : "=m"(modes.sse), "=m"(modes.x87));
    return modes;
  }

  [[gnu::always_inline]] bool are_in_force() const {
    std::uint16_t present = 0;
    asm volatile("fnstcw %0" : "=m"(present));
    return present == x87;
  }

  void apply() const { asm volatile("ldmxcsr %0\nfldcw %1" : : "m"(sse), "m"(x87)); }

  std::uint32_t sse = 0;
  std::uint16_t x87 = 0;
#else  // Boost's switch saves and restores the modes itself.
  static FloatModes current() { return {}; }
  static bool are_in_force() { return true; }
  static void apply() {}
#endif
};

/// The thread-local variables that ordinary blocking code assumes to be its own. Each fiber's
/// values must therefore be saved and restored across a switch.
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
  FloatModes usual_modes;
};

/// The saved registers of a fiber: enough to resume it, and for a debugger to unwind it.
struct Registers {
  std::uintptr_t stack = 0;
  std::uintptr_t frame = 0;
  std::uintptr_t instruction = 0;  ///< 0 where Boost.Context keeps the registers.
};

/// A place to resume: a fiber, or the thread's own stack.
class Context {
 public:
#ifdef PIPPIN_INLINE_SWITCH
  using Transfer = Context*;
#else
  using Transfer = boost::context::detail::transfer_t;
#endif

  /// An empty context, which is filled in when the running code first calls `switch_to` on it.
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
    announce_leaving(next);
    enter(jump(next));
  }

  /// Completes a switch to this context.
  [[gnu::always_inline]] void enter(Transfer transfer) {
#ifdef PIPPIN_INLINE_SWITCH
    announce_arrival(*transfer);
#else
    auto& previous = *static_cast<Context*>(transfer.data);
    announce_arrival(previous);
    previous.registers_.stack = reinterpret_cast<std::uintptr_t>(transfer.fctx);
#endif
  }

  /// Valid only while the context is suspended.
  const Registers& registers() const { return registers_; }

 private:
#ifdef PIPPIN_INLINE_SWITCH
  /// Declares every register clobbered, so that the compiler saves only the live ones. It jumps
  /// instead of calling, which keeps the processor's return-address predictor in step.
  [[gnu::always_inline]] Transfer jump(Context& next) {
    Context* from = this;
    Context* to = &next;
    asm volatile(
        "leaq 1f(%%rip), %%rax\n"
        "movq %%rsp, 0(%0)\n"
        "movq %%rbp, 8(%0)\n"
        "movq %%rax, 16(%0)\n"
        "movq 0(%1), %%rsp\n"
        "movq 8(%1), %%rbp\n"
        "jmp *16(%1)\n"
        "1:"
        : "+D"(from), "+S"(to)
        :
        : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0",
          "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",
          "xmm12", "xmm13", "xmm14", "xmm15",
#ifdef __AVX512F__
          "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",
          "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5",
          "k6", "k7",
#endif
          "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)", "cc", "memory");
    return from;
  }
#else
  [[gnu::always_inline]] Transfer jump(Context& next) {
    return boost::context::detail::jump_fcontext(reinterpret_cast<void*>(next.registers_.stack),
                                                 this);
  }
#endif

  Registers registers_;  // First, where `jump` and debuggers look for it.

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
