#pragma once

#include <memory>
#include <string>

#include "base/registry.h"
#include "kv/sync/attempt.h"
#include "runtime/metrics.h"

namespace pippin::kv {

/// A transaction's hold on a key's lock. The destructor releases the lock, and may park.
class Turn {
 public:
  virtual ~Turn() = default;
};

/// Decides how one core's writers take turns with the writers of other cores. A policy only saves
/// verbs: the correctness of an operation never depends on it.
class Policy {
 public:
  virtual ~Policy() = default;

  /// Returns once the batch's leader is answered. Parks.
  virtual void write(Attempt& attempt) = 0;

  /// Whether a write of the key would start with a try that takes no turn. The caller may then make
  /// such a try itself.
  virtual bool starts_optimistically(const Key& /*key*/) { return false; }

  /// Waits for a transaction's turn at a key, or returns null at once if the policy takes no lock
  /// for the key. A transaction asks in the order of the keys' hashes. `held` is the last key for
  /// which it got a turn, or null.
  virtual std::unique_ptr<Turn> take_turn(const Key& /*key*/, const Key* /*held*/) {
    return nullptr;
  }

  /// Tells the policy that a transaction must be retried because of a conflict on this key.
  virtual void note_conflict(const Key& /*key*/) {}

  virtual void report(runtime::Metrics& /*metrics*/) const {}
};

/// A policy as `Options::sync` spells it: a name, then options such as `+combine`.
struct PolicyChoice {
  /// Throws `Errc::kInvalidArgument`.
  static PolicyChoice parse(std::string_view text);

  /// Makes one core's instance. Parks.
  using Open = std::unique_ptr<Policy> (*)(Context&, const PolicyChoice&, const Options&);

  std::string name;
  Open open = nullptr;
  bool combine = false;
  bool absorb = false;
  bool has_own_option = false;
};

struct PolicyKind {
  static std::vector<PolicyKind> built_in();

  std::string_view name;
  PolicyChoice::Open open = nullptr;

  /// The policy's own option, if it has one: a word that may follow a `+`, besides `combine` and
  /// `absorb`.
  std::string_view own_option{};

  bool combines_and_absorbs = false;
};

using Policies = Registry<PolicyKind>;

std::unique_ptr<Policy> open_optimistic(Context&, const PolicyChoice&, const Options&);
std::unique_ptr<Policy> open_spin(Context&, const PolicyChoice&, const Options&);
std::unique_ptr<Policy> open_mcs(Context&, const PolicyChoice&, const Options&);
std::unique_ptr<Policy> open_cider(Context&, const PolicyChoice&, const Options&);

}  // namespace pippin::kv
