#include "etcd/registration.h"

#include "runtime/log.h"

namespace pippin::etcd {

void Registration::take_lease() {
  const EtcdClient::Grant grant = etcd_.grant(length_);
  lease_ = grant.lease;
  if (std::exchange(granted_, grant.length) == grant.length || grant.length <= length_) return;
  using namespace std::chrono_literals;
  runtime::log(
      "etcd grants a lease of {} s in place of {} s, so a fail-over takes that long; for a shorter "
      "one, lower etcd's --election-timeout",
      grant.length / 1s, length_ / 1s);
}

bool Registration::keep(FunctionRef<std::string()> value) {
  if (lease_ == 0) take_lease();
  const std::string now = value();
  if (!etcd_.renew(lease_) || (published_ != now && !etcd_.put(key_, now, lease_))) {
    lease_ = 0;
    published_.reset();
    return false;
  }
  published_ = now;
  const Time due = Clock::now() + granted_ / 4;
  do {
    sleep_for(length_ / 64);
  } while (published_ == value() && Clock::now() < due);
  return true;
}

bool Registration::withdraw() noexcept try {
  const Shield shield;
  return lease_ != 0 && with_timeout(length_ / 3, [&] { etcd_.revoke(lease_); });
} catch (const Error&) {
  return false;  // The lease will lapse.
}

void repeat_forever(Duration pause, bool logs, FunctionRef<void()> step) {
  for (Time next_complaint{};; sleep_for(pause)) {
    try {
      for (;;) step();
    } catch (const Error& error) {
      if (error.code() == Errc::kMisuse) throw;
      if (!logs || Clock::now() < next_complaint) continue;
      runtime::log("{}: {}", fiber_name(), error.what());
      next_complaint = Clock::now() + std::chrono::seconds{10};
    }
  }
}

}  // namespace pippin::etcd
