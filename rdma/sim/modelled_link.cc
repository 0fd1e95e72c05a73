#include <algorithm>

#include "rdma/sim/links.h"
#include "rdma/sim/memory_node.h"

namespace pippin::rdma::sim {
namespace {

/// Models a reliable connection. The NIC processes one verb of a connection at a time, so an atomic
/// that waits for a contended address delays the verbs behind it, but no other connection's.
class ModelledLink final : public Link {
 public:
  ModelledLink(MemoryNode& node, runtime::Core& core, const Membership& membership)
      : Link{node, core, membership},
        nic_{node.nic()},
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
        effect_at_ = nic_.admit(verb, now);
      }
      if (*effect_at_ > now) return alarm_.ring_by(*effect_at_);

      take_effect(verb);
      const Time answered = nic_.answer(verb, now);
      if (verb.opcode != Opcode::kWrite) answers_[reads_++ % answers_.size()] = answered;
      complete_at(answered);
      effect_at_.reset();
      posted_.pop_front();
    }
  }

  Nic& nic_;
  std::deque<Posted> posted_;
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
