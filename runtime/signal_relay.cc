#include "runtime/signal_relay.h"

#include <pthread.h>
#include <semaphore.h>

#include <array>
#include <atomic>
#include <csignal>
#include <memory>
#include <mutex>
#include <thread>

#include "base/fail.h"
#include "base/fork_guard.h"

namespace pippin::runtime {
namespace {

constexpr int kLastSignal = 64;

constexpr std::uint64_t bit_of(int signal) { return std::uint64_t{1} << (signal - 1); }

void check_signal(int number) {
  constexpr std::uint64_t kUnfit = bit_of(SIGKILL) | bit_of(SIGSTOP) | bit_of(SIGSEGV) |
                                   bit_of(SIGBUS) | bit_of(SIGFPE) | bit_of(SIGILL);
  const bool exists = number > 0 && number <= kLastSignal && (number < 32 || number >= SIGRTMIN);
  if (exists && (bit_of(number) & kUnfit) == 0) return;
  fail(Errc::kInvalidArgument,
       "signal {} cannot be waited for: it does not exist, cannot be caught, or reports a fault",
       number);
}

}  // namespace

/// The signal handler, and the thread that passes the caught signals on to the subscriptions.
class SignalRelay {
 public:
  static SignalRelay& instance() {
    return once([] { return SignalRelay{}; });
  }

  static void note(int signal) {
    const int error_number = errno;
    pending_ |= bit_of(signal);
    ::sem_post(&news_);
    errno = error_number;
  }

  void add(SignalSubscription& subscription) {
    const std::scoped_lock changing{change_mutex_};
    if (!running_) {
      running_ = true;
      thread_ = std::thread{[this] { relay(); }};
    }
    const std::scoped_lock lock{list_mutex_};
    subscriptions_.push_back(subscription);
    update_handlers();
  }

  void remove(SignalSubscription& subscription) {
    const std::scoped_lock changing{change_mutex_};
    {
      const std::scoped_lock lock{list_mutex_};
      if (!subscription.is_linked()) return;  // It was made before a fork.
      subscription.unlink();
      update_handlers();
      if (!subscriptions_.empty()) return;
    }
    running_ = false;
    ::sem_post(&news_);
    thread_.join();
    pending_ = 0;
  }

  bool is_running() const { return running_; }

 private:
  SignalRelay() { ::sem_init(&news_, 0, 0); }

  static const int kHandlesFork;

  /// Blocks the caught signals across the fork. Otherwise the child could catch a signal before its
  /// handlers are reset, and lose it.
  void prepare_fork() {
    change_mutex_.lock();
    list_mutex_.lock();
    sigset_t caught{};
    ::sigemptyset(&caught);
    for (int signal = 1; signal <= kLastSignal; ++signal) {
      if ((caught_ & bit_of(signal)) != 0) ::sigaddset(&caught, signal);
    }
    ::pthread_sigmask(SIG_BLOCK, &caught, &mask_before_fork_);
  }

  void finish_fork() {
    ::pthread_sigmask(SIG_SETMASK, &mask_before_fork_, nullptr);
    list_mutex_.unlock();
    change_mutex_.unlock();
  }

  /// The child has neither the relay thread nor the subscribers, so it gets the earlier handlers
  /// back.
  void reset_in_child() {
    subscriptions_.clear();
    update_handlers();
    running_ = false;
    std::construct_at(&thread_);
    pending_ = 0;
    ::sem_init(&news_, 0, 0);
    finish_fork();
  }

  void update_handlers() {
    std::uint64_t wanted = 0;
    for (const SignalSubscription& each : subscriptions_) wanted |= each.signals_;
    struct sigaction ours {};
    ours.sa_handler = note;
    ours.sa_flags = SA_RESTART | SA_ONSTACK;
    for (int signal = 1; signal <= kLastSignal; ++signal) {
      struct sigaction& earlier = earlier_.at(static_cast<std::size_t>(signal));
      if ((wanted & ~caught_ & bit_of(signal)) != 0) ::sigaction(signal, &ours, &earlier);
      if ((caught_ & ~wanted & bit_of(signal)) != 0) ::sigaction(signal, &earlier, nullptr);
    }
    caught_ = wanted;
  }

  void relay() {
    ::pthread_setname_np(::pthread_self(), "pippin-signals");
    while (running_) {
      ::sem_wait(&news_);
      const std::uint64_t arrived = pending_.exchange(0);
      const std::scoped_lock lock{list_mutex_};
      for (int signal = 1; signal <= kLastSignal; ++signal) {
        for (const SignalSubscription& each : subscriptions_) {
          if ((arrived & each.signals_ & bit_of(signal)) != 0) each.on_signal_(signal);
        }
      }
    }
  }

  static inline std::atomic<std::uint64_t> pending_ = 0;
  static inline sem_t news_;

  // Held while the relay thread is started or joined, so that thread must not take it.
  std::mutex change_mutex_;
  std::mutex list_mutex_;
  IntrusiveList<SignalSubscription> subscriptions_;
  std::uint64_t caught_ = 0;
  std::array<struct sigaction, kLastSignal + 1> earlier_{};
  std::atomic<bool> running_ = false;
  std::thread thread_;
  sigset_t mask_before_fork_{};
};

// Create the relay before registering the handlers: creating it takes a `ForkGuard`, which a
// handler of `fork` cannot do.
const int SignalRelay::kHandlesFork =
    (instance(),
     ::pthread_atfork([] { instance().prepare_fork(); }, [] { instance().finish_fork(); },
                      [] { instance().reset_in_child(); }));

SignalSubscription::SignalSubscription(std::span<const int> numbers,
                                       std::function<void(int)> on_signal)
    : on_signal_{std::move(on_signal)} {
  for (const int number : numbers) {
    check_signal(number);
    signals_ |= bit_of(number);
  }
  SignalRelay::instance().add(*this);
}

SignalSubscription::~SignalSubscription() { SignalRelay::instance().remove(*this); }

bool SignalSubscription::is_handled_by_program(int number) {
  struct sigaction present {};
  ::sigaction(number, nullptr, &present);
  return present.sa_handler != SIG_DFL && present.sa_handler != SIG_IGN &&
         present.sa_handler != SignalRelay::note;
}

unsigned SignalSubscription::threads_in_use() {
  return SignalRelay::instance().is_running() ? 1 : 0;
}

}  // namespace pippin::runtime
