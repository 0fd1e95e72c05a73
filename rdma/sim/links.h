#pragma once

#include <memory>

#include "rdma/sim/link.h"

namespace pippin::rdma::sim {

/// Verbs take effect in order, when the node's `Nic` says.
std::shared_ptr<Link> make_modelled_link(MemoryNode&, runtime::Core&, const Membership&);

/// Verbs and messages suffer all that the contract of `Transport` allows, as the node's `Disorder`
/// says.
std::shared_ptr<Link> make_unruly_link(MemoryNode&, runtime::Core&, const Membership&);

/// Nothing takes time.
std::shared_ptr<Link> make_instant_link(MemoryNode&, runtime::Core&, const Membership&);

}  // namespace pippin::rdma::sim
