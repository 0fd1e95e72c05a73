#include "sched/context.h"

#include <cxxabi.h>

#include <cerrno>

#if defined(PIPPIN_ASAN)
#include <sanitizer/common_interface_defs.h>
#elif defined(PIPPIN_TSAN)
#include <sanitizer/tsan_interface.h>
#endif

#ifdef __x86_64__
// Boost's jump_fcontext is entered by a call but leaves by a jump. That puts the processor's stack
// of return addresses out of step, and every return after a switch is then mispredicted. This
// enters it by a jump too.
asm(R"(
  .pushsection .text
  .globl pippin_jump
  .hidden pippin_jump
  .type pippin_jump, @function
  .p2align 4
pippin_jump:
  .cfi_startproc
  leaq 1f(%rip), %rax
  pushq %rax
  .cfi_adjust_cfa_offset 8
  jmp jump_fcontext@PLT
  .cfi_adjust_cfa_offset -8
  nop
1:
  ret
  .cfi_endproc
  .size pippin_jump, . - pippin_jump
  .popsection
)");
#endif

namespace pippin::sched {

ThreadVariables ThreadVariables::of_this_thread() {
  return {reinterpret_cast<Exceptions*>(abi::__cxa_get_globals()), &errno};
}

Context::Context(MutableBytes stack, void (*entry)(Transfer))
    : stack_pointer_{
          boost::context::detail::make_fcontext(stack.data() + stack.size(), stack.size(), entry)} {
#if defined(PIPPIN_ASAN)
  bottom_ = stack.data();
  size_ = stack.size();
#elif defined(PIPPIN_TSAN)
  tsan_fiber_ = __tsan_create_fiber(0);
  owns_tsan_fiber_ = true;
#endif
}

#if defined(PIPPIN_TSAN)

Context::~Context() {
  if (owns_tsan_fiber_) __tsan_destroy_fiber(tsan_fiber_);
}

// Uninstrumented, or its entry would be recorded for one fiber and its exit for another.
#ifdef __clang__
[[clang::disable_sanitizer_instrumentation]]
#else
[[gnu::no_sanitize("thread")]]
#endif
void Context::announce_leaving(Context& next) {
  tsan_fiber_ = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(next.tsan_fiber_, 0);
}

#else

Context::~Context() = default;

#endif

#if defined(PIPPIN_ASAN)

void Context::announce_leaving(Context& next) {
  __sanitizer_start_switch_fiber(&fake_stack_, next.bottom_, next.size_);
}

void Context::announce_arrival(Context& previous) {
  __sanitizer_finish_switch_fiber(fake_stack_, &previous.bottom_, &previous.size_);
}

#endif

}  // namespace pippin::sched
