#pragma once

#include <memory>
#include <string>

#include "base/registry.h"
#include "kv/sync/attempt.h"
#include "runtime/metrics.h"

namespace pippin::kv {

/// A transaction's hold on a key's lock, which it frees by ending. That may park.
class Turn {
 public:
  virtual ~Turn() = default;
};

/// How one core's writers take turns with those of other cores. A policy saves verbs; no answer
/// depends on it for being right.
class Policy {
 public:
  virtual ~Policy() = default;

  /// Returns once the batch's leader is answered. Parks.
  virtual void write(Attempt& attempt) = 0;

  /// Waits for a transaction's turn at a key, or returns null at once. A transaction asks in the
  /// order of the keys' hashes, and `held` is the last key that it got a turn for.
  virtual std::unique_ptr<Turn> take_turn(const Key& /*key*/, const Key* /*held*/) {
    return nullptr;
  }

  /// A transaction must run again because of this key.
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

  /// What may follow a `+` beside `combine` and `absorb`, if anything.
  std::string_view own_option{};

  bool combines_and_absorbs = false;
};

using Policies = Registry<PolicyKind>;

std::unique_ptr<Policy> open_optimistic(Context&, const PolicyChoice&, const Options&);
std::unique_ptr<Policy> open_spin(Context&, const PolicyChoice&, const Options&);
std::unique_ptr<Policy> open_mcs(Context&, const PolicyChoice&, const Options&);
std::unique_ptr<Policy> open_cider(Context&, const PolicyChoice&, const Options&);

}  // namespace pippin::kv
