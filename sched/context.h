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
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  static ThreadVariables of_this_thread();

  Exceptions* exceptions = nullptr;
  int* error_number = nullptr;
};

#ifdef __x86_64__
extern "C" boost::context::detail::transfer_t pippin_jump(void* to, void* data);
#else
inline constexpr auto& pippin_jump = boost::context::detail::jump_fcontext;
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
  ~Context();

  /// Suspends this context, which must be running, and returns when something switches back.
  [[gnu::always_inline]] void switch_to(Context& next, const ThreadVariables& thread) {
    const ThreadVariables::Exceptions exceptions = *thread.exceptions;
    const int error_number = *thread.error_number;
    void* const target = next.stack_pointer_;
    announce_leaving(next);
    enter(pippin_jump(target, this));
    *thread.exceptions = exceptions;
    *thread.error_number = error_number;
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
