#include <algorithm>

#include <fmt/format.h>

#include "rdma/sim/links.h"
#include "rdma/sim/memory_node.h"

namespace pippin::rdma::sim {
namespace {

/// The NIC that the core shares with others of its runtime. Null if the core has one to itself,
/// since a single core cannot keep a NIC busy.
std::shared_ptr<Nic> nic_of_host(MemoryNode& node, runtime::Core& core) {
  const NicFigures& figures = node.settings().nic;
  const auto cores = static_cast<unsigned>(figures.cores_per_host);
  if (cores == 1) return nullptr;
  std::shared_ptr<void>& shared = node.simulation().equipment(
      fmt::format("NIC {} of {}", core.index() / cores, fmt::ptr(&core.runtime())));
  if (!shared) shared = std::make_shared<Nic>(figures);
  return std::static_pointer_cast<Nic>(shared);
}

/// Models a reliable connection. The NIC processes one verb of a connection at a time, so an atomic
/// that waits for a contended address delays the verbs behind it, but no other connection's.
class ModelledLink final : public Link {
 public:
  ModelledLink(MemoryNode& node, runtime::Core& core, const Membership& membership)
      : Link{node, core, membership},
        nic_{node.nic()},
        own_nic_{nic_of_host(node, core)},
        answers_(nic_.outstanding_reads()),
        alarm_{node.simulation(), [this] { advance(); }} {}

  void submit(Doorbell verbs) override {
    const Time rung = processor().charge(nic_.posting_cost(verbs.size()));
    const bool was_idle = posted_.empty();
    for (const Verb& verb : verbs) {
      prefetch(node().region().data() + verb.remote.offset);
      posted_.push_back({&verb, rung});
    }
    if (was_idle) alarm_.ring_by(arrival_of(posted_.front()));
  }

  bool send(ClientId to, Bytes message) override {
    dispatch(to, message, processor().charge(nic_.posting_cost(1)) + nic_.message_delay());
    return true;
  }

  Duration request_delay() override { return 2 * nic_.message_delay(); }

 private:
  struct Posted {
    const Verb* verb;
    Time rung;
  };

  Time arrival_of(const Posted& posted) const {
    Time departure = posted.rung;
    if (posted.verb->opcode != Opcode::kWrite) {
      departure = std::max(departure, answers_[reads_ % answers_.size()]);
    }
    if (posted.verb->fenced) departure = std::max(departure, std::ranges::max(answers_));
    return departure + nic_.one_way();
  }

  void advance() {
    const Time now = simulation().now();
    while (!is_cut() && !posted_.empty()) {
      const Verb& verb = *posted_.front().verb;
      if (!effect_at_) {
        if (const Time arrival = arrival_of(posted_.front()); arrival > now) {
          return alarm_.ring_by(arrival);
        }
        if (own_nic_ && !sent_at_) sent_at_ = own_nic_->send(verb, pair_on_own_nic_, now);
        if (sent_at_ && *sent_at_ > now) return alarm_.ring_by(*sent_at_);
        effect_at_ = nic_.admit(verb, pair_on_node_, now);
      }
      if (*effect_at_ > now) return alarm_.ring_by(*effect_at_);

      take_effect(verb);
      Time answered = nic_.answer(verb, now);
      if (own_nic_) answered = own_nic_->receive(verb, answered);
      if (verb.opcode != Opcode::kWrite) answers_[reads_++ % answers_.size()] = answered;
      complete_at(answered);
      sent_at_.reset();
      effect_at_.reset();
      posted_.pop_front();
    }
  }

  Nic& nic_;
  std::shared_ptr<Nic> own_nic_;
  Nic::CachedPair pair_on_node_;
  Nic::CachedPair pair_on_own_nic_;
  std::deque<Posted> posted_;
  std::optional<Time> sent_at_;  // When the first of `posted_` has passed `own_nic_`.
  // When the first of `posted_` takes effect; set once the NIC has admitted it.
  std::optional<Time> effect_at_;
  // The response times of the latest READs and atomics, as a ring with one entry for each that may
  // be outstanding.
  std::vector<Time> answers_;
  std::size_t reads_ = 0;
  runtime::Simulation::Alarm alarm_;
};

}  // namespace

std::shared_ptr<Link> make_modelled_link(MemoryNode& node, runtime::Core& core,
                                         const Membership& membership) {
  return std::make_shared<ModelledLink>(node, core, membership);
}

}  // namespace pippin::rdma::sim
