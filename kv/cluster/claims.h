#pragma once

#include "kv/cluster/router.h"

// Transactions across memory nodes. A run holds a key by replacing its record with a *claim*, which
// keeps the old one inside, and is replicated like any write. Its first claim is the *anchor*,
// which the others name. The run commits by one swap of the anchor, for one that has all the
// changes. It is aborted once the anchor is gone, so the anchor of a run that has committed is let
// go of last. Whoever meets a claim can so finish what its owner has left.
namespace pippin::kv::cluster {

/// What the key holds once no run does; none if it has given way. Parks.
std::optional<Locker::Seen> find_past_claims(Router& router, const Key& key, Locker::Manner manner);

std::unique_ptr<Locker> open_claim_locker(Router& router, std::chrono::milliseconds patience);

}  // namespace pippin::kv::cluster
