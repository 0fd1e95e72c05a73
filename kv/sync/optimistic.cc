#include "kv/sync/policy.h"
#include "runtime/backoff.h"

namespace pippin::kv {
namespace {

/// Tries until the CAS wins.
class Optimistic final : public Policy {
 public:
  Optimistic(runtime::Core& core, bool backoff) : core_{core}, backoff_{backoff} {}

  void write(Attempt& attempt) override {
    constexpr unsigned kMostDoublings = 10;
    while (attempt.run() == Attempt::Outcome::kLost) {
      if (!backoff_) continue;
      attempt.let_go();
      runtime::back_off(core_, attempt.losses(), kMostDoublings);
    }
  }

  bool starts_optimistically(const Key& /*key*/) override { return true; }

 private:
  runtime::Core& core_;
  bool backoff_;
};

}  // namespace

std::unique_ptr<Policy> open_optimistic(Context& context, const PolicyChoice& choice,
                                        const Options& /*options*/) {
  return std::make_unique<Optimistic>(context.connection.core(), choice.has_own_option);
}

}  // namespace pippin::kv
