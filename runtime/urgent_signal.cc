#include "runtime/urgent_signal.h"

#include <array>
#include <atomic>
#include <cerrno>

#include "base/fail.h"
#include "base/fork_guard.h"

namespace pippin::runtime {
namespace {

std::array<std::atomic<UrgentHandler>, 2> urgent_handlers;
struct sigaction earlier_urgent_handler;

void on_urgent_signal(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  bool is_ours = false;
  for (const UrgentHandler handler : urgent_handlers)
    is_ours |= handler != nullptr && handler(*static_cast<ucontext_t*>(context));
  errno = error;
  if (is_ours) return;
  const struct sigaction& earlier = earlier_urgent_handler;
  if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(signal, info, context);
  if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) earlier.sa_handler(signal);
}

}  // namespace

void handle_urgent_signal(UrgentHandler handler) {
  once([] {
    struct sigaction action {};
    action.sa_sigaction = on_urgent_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    return ::sigaction(kUrgentSignal, &action, &earlier_urgent_handler);
  });
  for (std::atomic<UrgentHandler>& place : urgent_handlers) {
    UrgentHandler found = nullptr;
    if (place.compare_exchange_strong(found, handler) || found == handler) return;
  }
  die("there are too many handlers of the urgent signal");
}

}  // namespace pippin::runtime
