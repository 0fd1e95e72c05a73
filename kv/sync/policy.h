#pragma once

#include <memory>
#include <string>

#include "kv/sync/attempt.h"
#include "runtime/metrics.h"

namespace pippin::kv {

/// How one core's writers take turns with those of other cores. A policy saves verbs; no answer
/// depends on it for being right.
class Policy {
 public:
  virtual ~Policy() = default;

  /// Returns once the batch's leader is answered. Parks.
  virtual void write(Attempt& attempt) = 0;

  virtual void report(runtime::Metrics& /*metrics*/) const {}
};

/// A policy as `Options::sync` spells it: a name, then options such as `+combine`.
struct PolicyChoice {
  /// Throws `Errc::kInvalidArgument`.
  static PolicyChoice parse(std::string_view text);

  /// Makes one core's instance. Parks.
  using Open = std::unique_ptr<Policy> (*)(const Workplace&, const PolicyChoice&, const Options&);

  std::string name;
  Open open = nullptr;
  bool combine = false;
  bool absorb = false;
  bool backoff = false;
};

std::unique_ptr<Policy> open_optimistic(const Workplace&, const PolicyChoice&, const Options&);
std::unique_ptr<Policy> open_cider(const Workplace&, const PolicyChoice&, const Options&);

}  // namespace pippin::kv
