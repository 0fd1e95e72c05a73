#pragma once

#include <csignal>

namespace pippin::runtime {

/// The signal by which Pippin interrupts a core's thread. It is ignored by default, and debuggers
/// pass it on without stopping.
inline constexpr int kUrgentSignal = SIGURG;

/// Runs in a signal handler, and returns whether the signal was meant for it.
using UrgentHandler = bool (*)(const ucontext_t& interrupted) noexcept;

/// Registers `handler` for `kUrgentSignal`. A signal that none of Pippin's handlers accepts goes to
/// the handler that the program had before.
void handle_urgent_signal(UrgentHandler handler);

}  // namespace pippin::runtime
