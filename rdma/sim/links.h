#pragma once

#include <memory>

#include "rdma/sim/link.h"

namespace pippin::rdma::sim {

/// Verbs take effect in order, at the times that the node's `Nic` model computes.
std::shared_ptr<Link> make_modelled_link(MemoryNode&, runtime::Core&, const Membership&);

/// Verbs and messages are delayed, reordered, torn or lost in every way that the contract of
/// `Transport` allows, at the rates in the node's `Disorder`.
std::shared_ptr<Link> make_unruly_link(MemoryNode&, runtime::Core&, const Membership&);

/// Verbs, messages and requests take no time.
std::shared_ptr<Link> make_instant_link(MemoryNode&, runtime::Core&, const Membership&);

}  // namespace pippin::rdma::sim
