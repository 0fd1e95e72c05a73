#include <unistd.h>

#include <pippin/runtime/signals.h>
#include <pippin/sched/channel.h>

#include "runtime/signal_relay.h"

namespace pippin {

struct Signals::State {
  explicit State(std::span<const int> numbers)
      : subscription{numbers, [this](int number) {
                       if ((queued.fetch_or(bit(number)) & bit(number)) == 0) arrivals.send(number);
                     }} {}

  static std::uint64_t bit(int number) { return std::uint64_t{1} << (number - 1); }

  bool is_inherited() const { return subscriber != ::getpid(); }

  pid_t subscriber = ::getpid();

  // Each signal is in the channel at most once, so the channel is never full.
  SharedChannel<int> arrivals{64};
  std::atomic<std::uint64_t> queued = 0;
  runtime::SignalSubscription subscription;
};

Signals::Signals(std::initializer_list<int> numbers) : state_{std::make_unique<State>(numbers)} {}

Signals::~Signals() = default;

int Signals::wait() { return *wait_until({}); }

std::optional<int> Signals::wait_until(Deadline deadline) {
  while (wait_any(deadline, *this)) {
    const std::optional<int> number = state_->arrivals.try_receive();
    if (!number) continue;  // Another waiter took it.
    state_->queued &= ~State::bit(*number);
    return number;
  }
  return std::nullopt;
}

Awaitable Signals::awaitable() const {
  if (state_->is_inherited()) sched::reject_inherited("a Signals");
  return state_->arrivals.awaitable().from_outside();
}

}  // namespace pippin
