#pragma once

#include "testing/sim/caller.h"
#include "testing/sim/scenario.h"

namespace pippin::sim {

/// The keys of one store.
struct KeySet {
  /// Chooses keys to suit the scenario and the store that `client` has open. `neighbour` is a
  /// client of the memory node's other store, or of the same store if there is no other.
  static KeySet of(const Scenario& scenario, kv::Backend& client, kv::Backend& neighbour);

  /// The first `hot` keys are contended. The others make the index grow and shrink around them.
  std::vector<std::string> all;
  std::size_t hot = 0;
};

/// One fiber's random calls.
class Worker {
 public:
  Worker(const Scenario& scenario, Caller& caller, Caller::Who who, const KeySet& keys)
      : scenario_{scenario},
        caller_{caller},
        who_{std::move(who)},
        keys_{keys},
        random_{runtime::Core::here().random()} {}

  /// Makes one call, or one burst of them.
  Caller::Reply step();

 private:
  const std::string& any_of_first(std::size_t count) { return keys_.all[random_.below(count)]; }
  bool one_in(std::uint64_t count) { return random_.below(count) == 0; }
  Caller::Extras draw_extras();
  kv::Operation draw_operation();
  Caller::Reply churn();
  Caller::Reply scan();
  Caller::Reply transact();
  const std::string& key_for_batch();
  Caller::Reply run_pipeline();
  Caller::Reply get_batch();
  Caller::Reply compact();

  const Scenario& scenario_;
  Caller& caller_;
  Caller::Who who_;
  const KeySet& keys_;
  Random& random_;
};

}  // namespace pippin::sim
