#include "kv/sync/policy.h"

namespace pippin::kv {
namespace {

/// Tries until the CAS wins.
class Optimistic final : public Policy {
 public:
  Optimistic(runtime::Core& core, bool backoff) : core_{core}, backoff_{backoff} {}

  void write(Attempt& attempt) override {
    while (attempt.run() == Attempt::Outcome::kLost) {
      if (backoff_) back_off(attempt);
    }
  }

 private:
  /// Waits a random time, up to a bound that starts near a round trip and doubles with each loss.
  void back_off(Attempt& attempt) {
    constexpr std::uint64_t kFirstBoundNs = 2'000;
    constexpr unsigned kMostDoublings = 10;
    attempt.let_go();
    const std::uint64_t bound = kFirstBoundNs << std::min(attempt.losses() - 1, kMostDoublings);
    core_.scheduler().pause(Duration{core_.random().below(bound)});
  }

  runtime::Core& core_;
  bool backoff_;
};

}  // namespace

std::unique_ptr<Policy> open_optimistic(const Workplace& place, const PolicyChoice& choice,
                                        const Options& /*options*/) {
  return std::make_unique<Optimistic>(place.connection.core(), choice.backoff);
}

}  // namespace pippin::kv
