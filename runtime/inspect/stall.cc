#include "runtime/inspect/stall.h"

#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <mutex>
#include <thread>

#include <fmt/format.h>

#include "base/fork_guard.h"
#include "runtime/inspect/fiber_dump.h"
#include "runtime/log.h"
#include "runtime/urgent_signal.h"

namespace pippin::runtime {
namespace {

struct StackCapture {
  /// Safe in a signal handler, and from another thread while the core's thread is blocked.
  [[gnu::no_sanitize_thread]] void take(const sched::Registers& where) noexcept {
    const sched::FiberState& fiber = scheduler.current();
    number = fiber.number;
    for (std::size_t i = 0; i + 1 < name.size(); ++i) name[i] = fiber.name[i];
    sample.take(fiber.stack, where);
    done.store(true, std::memory_order_release);
  }

  const sched::Scheduler& scheduler;
  std::uint64_t number = 0;  ///< The fiber's number, or 0 for the core's loop.
  decltype(sched::FiberState::name) name{};
  StackSample sample{.bytes = std::vector<std::byte>(StackSample::kLargest)};
  std::atomic<bool> done = false;
};

std::atomic<pid_t> sampled_thread = 0;
std::atomic<StackCapture*> wanted_capture = nullptr;

sched::Registers registers_in([[maybe_unused]] const ucontext_t& context) {
#ifdef __x86_64__
  const auto value = [&](int index) {
    return static_cast<std::uintptr_t>(context.uc_mcontext.gregs[index]);
  };
  return {value(REG_RSP), value(REG_RBP), value(REG_RIP)};
#else
  return {};
#endif
}

bool take_wanted_capture(const ucontext_t& interrupted) noexcept {
  StackCapture* const capture =
      sampled_thread == ::gettid() ? wanted_capture.exchange(nullptr) : nullptr;
  if (capture != nullptr) capture->take(registers_in(interrupted));
  return capture != nullptr;
}

/// If the thread is blocked in the kernel, captures its stack through `/proc` and returns true. A
/// signal would cut calls such as `sleep` short.
bool capture_if_blocked(StackCapture& capture, pid_t thread) {
  std::ifstream call{fmt::format("/proc/self/task/{}/syscall", thread)};
  // The system call, its arguments, the stack pointer and the instruction pointer.
  std::vector<std::string> words;
  for (std::string word; call >> word;) words.push_back(word);
  if (words.size() < 3) return false;
  const auto address = [&](std::size_t from_end) {
    return std::stoul(words[words.size() - from_end], nullptr, 16);
  };
  capture.take({.stack = address(2), .instruction = address(1)});
  return true;
}

bool capture_by_signal(StackCapture& capture, pid_t thread) {
  static std::mutex one_at_a_time;
  const ProcessLock lock{one_at_a_time};
  handle_urgent_signal(take_wanted_capture);
  sampled_thread = thread;
  wanted_capture = &capture;
  ::tgkill(::getpid(), thread, kUrgentSignal);
  for (int waits = 0; !capture.done.load(std::memory_order_acquire); ++waits) {
    // Give up only if the request can be withdrawn. If the handler has taken it, the handler is
    // writing to `capture`, and is about to finish.
    if (waits >= 100 && wanted_capture.exchange(nullptr) != nullptr) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  return true;
}

}  // namespace

std::string describe_holder(const sched::Scheduler& scheduler, pid_t thread) {
  StackCapture capture{scheduler};
  const bool blocked = capture_if_blocked(capture, thread);
  if (!blocked && !capture_by_signal(capture, thread)) return {};
  std::string text =
      capture.number == 0 ? "a service" : label_of(capture.number, capture.name.data());
  text += blocked ? ", which is blocked in the kernel; move that call into run_blocking\n"
                  : ", which does not park; have it yield, or move the work into run_blocking\n";
  return text + Symbolizer{}.backtrace(capture.sample);
}

}  // namespace pippin::runtime
