#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "base/intrusive_list.h"

namespace pippin::runtime {

/// While a subscription exists, its signals are caught and passed to a callback. One thread of the
/// process runs all the callbacks. A callback may do anything but block, or create or destroy a
/// subscription. The child of a `fork` starts with no subscriptions.
class SignalSubscription : public ListHook {
 public:
  /// Throws `Errc::kInvalidArgument` for a signal that does not exist, cannot be caught, or reports
  /// a fault.
  SignalSubscription(std::span<const int> numbers, std::function<void(int)> on_signal);
  SignalSubscription(const SignalSubscription&) = delete;
  SignalSubscription& operator=(const SignalSubscription&) = delete;
  ~SignalSubscription();

  /// Whether a handler other than the subscriptions' is installed.
  static bool is_handled_by_program(int number);

  /// 1 while any subscription exists, else 0.
  static unsigned threads_in_use();

 private:
  friend class SignalRelay;

  std::uint64_t signals_ = 0;
  std::function<void(int)> on_signal_;
};

}  // namespace pippin::runtime
