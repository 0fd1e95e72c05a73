#include "runtime/stop_on_signal.h"

#include <semaphore.h>

#include "base/fail.h"

namespace pippin::runtime {
namespace {

std::atomic<bool> signals_are_taken = false;
std::atomic<int> received_signal = 0;
sem_t signal_event;

void note_signal(int signal) {
  received_signal = signal;
  ::sem_post(&signal_event);
}

}  // namespace

StopOnSignal::StopOnSignal(Runtime& runtime) {
  if (signals_are_taken.exchange(true)) {
    fail(Errc::kMisuse, "only one runtime at a time can have Options::stop_on_signal");
  }
  ::sem_init(&signal_event, 0, 0);
  received_signal = 0;
  listener_ = std::thread{[&runtime] {
    while (::sem_wait(&signal_event) != 0) {
    }
    if (received_signal == 0) return;
    const std::string name = received_signal == SIGINT ? "SIGINT" : "SIGTERM";
    runtime.abort(std::make_exception_ptr(Error{Errc::kInterrupted, "stopped by " + name}));
  }};
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  for (std::size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &action, &earlier_[i]);
}

StopOnSignal::~StopOnSignal() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &earlier_[i], nullptr);
  ::sem_post(&signal_event);
  listener_.join();
  signals_are_taken = false;
}

}  // namespace pippin::runtime
