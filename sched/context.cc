#include "sched/context.h"

#include <cxxabi.h>

#include <cerrno>

#if defined(PIPPIN_ASAN)
#include <sanitizer/common_interface_defs.h>
#elif defined(PIPPIN_TSAN)
#include <sanitizer/tsan_interface.h>
#endif

namespace pippin::sched {

ThreadVariables ThreadVariables::of_this_thread() {
  return {reinterpret_cast<Exceptions*>(abi::__cxa_get_globals()), &errno, FloatModes::current()};
}

Context::Context(MutableBytes stack, void (*entry)(Transfer)) {
  std::byte* const top = stack.data() + stack.size();
#ifdef PIPPIN_INLINE_SWITCH
  // Lay out the stack as if `entry` had been called. The return address is the 0 that a fresh stack
  // holds, which is where unwinders stop.
  registers_.stack = reinterpret_cast<std::uintptr_t>(top) - sizeof(void*);
  registers_.instruction = reinterpret_cast<std::uintptr_t>(entry);
#else
  registers_.stack = reinterpret_cast<std::uintptr_t>(
      boost::context::detail::make_fcontext(top, stack.size(), entry));
#endif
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

// Not instrumented, or TSan would record the function's entry for one fiber and its exit for
// another.
#ifdef __clang__
[[clang::disable_sanitizer_instrumentation]]
#else
[[gnu::no_sanitize("thread")]]
#endif
void Context::announce_leaving(Context& next) {
  tsan_fiber_ = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(next.tsan_fiber_, 0);
}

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
