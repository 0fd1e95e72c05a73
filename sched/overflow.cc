#include "sched/overflow.h"

#include <cxxabi.h>

#include <array>
#include <csignal>

#include <fmt/format.h>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "sched/scheduler.h"

namespace pippin::sched {
namespace {

struct sigaction earlier_handler;

/// Returns the fiber whose stack overflowed at `address`, or null. That is usually the running
/// fiber, but a fiber can also overflow while it switches away.
const FiberState* find_overflowed(const Scheduler& scheduler, const void* address) {
  if (scheduler.current().stack.is_overflow(address)) return &scheduler.current();
  for (const FiberState* const fiber : scheduler.pooled_fibers()) {
    if (fiber->stack.has_guard() && fiber->stack.is_overflow(address)) return fiber;
  }
  return nullptr;
}

void on_fault(int signal, siginfo_t* info, void* context) {
  if (const Scheduler* const scheduler = Scheduler::of_thread()) {
    if (const FiberState* const fiber = find_overflowed(*scheduler, info->si_addr)) {
      die_of_overflow(*fiber);
    }
  }
  if ((earlier_handler.sa_flags & SA_SIGINFO) != 0) {
    earlier_handler.sa_sigaction(signal, info, context);
  } else if (earlier_handler.sa_handler != SIG_DFL && earlier_handler.sa_handler != SIG_IGN) {
    earlier_handler.sa_handler(signal);
  } else {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

std::terminate_handler earlier_terminate = nullptr;

[[noreturn]] void on_terminate() {
  const std::type_info* const thrown = abi::__cxa_current_exception_type();
  if (thrown != nullptr && *thrown == typeid(Cancelled)) {
    die("a fiber was cancelled while it parked in a destructor or a noexcept function; put a "
        "pippin::Shield there");
  }
  earlier_terminate();
  std::abort();
}

/// An alternate stack for the signal handler, which cannot run on the stack that overflowed.
class SignalStack {
 public:
  SignalStack() {
    stack_t present{};
    ::sigaltstack(nullptr, &present);
    if ((present.ss_flags & SS_DISABLE) == 0) return;
    memory_ = Mapping::of_small_pages(256 * kKiB);
    const stack_t own{.ss_sp = memory_.data(), .ss_flags = 0, .ss_size = memory_.size()};
    ::sigaltstack(&own, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() {
    const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    if (memory_.size() != 0) ::sigaltstack(&none, nullptr);
  }

 private:
  Mapping memory_;
};

}  // namespace

void watch_for_overflows() {
  static thread_local const SignalStack kSignalStack;
  once([] {
    earlier_terminate = std::set_terminate(on_terminate);
    struct sigaction handler {};
    handler.sa_sigaction = on_fault;
    handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
    return ::sigaction(SIGSEGV, &handler, &earlier_handler);
  });
}

void die_of_overflow(const FiberState& fiber) noexcept {
  const std::string_view name{fiber.name.data()};
  std::array<char, 400> text{};
  const auto message = fmt::format_to_n(
      text.data(), text.size(),
      "fiber {} {:?} overflowed its stack of {} KiB; use less, or raise its stack_size",
      fiber.number, name.empty() ? "unnamed" : name,
      round_down(static_cast<std::size_t>(fiber.stack.top - fiber.stack.bottom), 8 * kKiB) / kKiB);
  die({text.data(), message.out});
}

}  // namespace pippin::sched
