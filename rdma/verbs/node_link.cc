#include "rdma/verbs/node_link.h"

#include <map>

#include "base/fail.h"
#include "runtime/machine.h"

namespace pippin::rdma::verbs {
namespace {

/// Throws if the connection uses another GID than `options.gid_index`. That can happen because an
/// address has a GID for each version of RoCE, and the connection manager picks between them.
void check_gid(const Path& path, const Options& options) {
  const unsigned used = path.address.grh.sgid_index;
  if (options.gid_index.value_or(used) == used) return;
  fail(Errc::kInvalidArgument,
       "this host connects from GID {0}, which has the address of GID {1} in its default version "
       "of RoCE; give --gid-index {0}, or change the default with cma_roce_mode",
       used, *options.gid_index);
}

auto key_of(const runtime::Core& core, std::uint64_t node, const Options& options) {
  return std::tuple{&core,
                    node,
                    options.device,
                    options.gid_index,
                    options.traffic_class,
                    options.retry_timeout,
                    options.queue_depth,
                    options.timeout};
}

}  // namespace

struct NodeLink::Claim::Entry {
  explicit Entry(sched::Scheduler& scheduler) : waiting{scheduler} {}

  sched::WaitList waiting;
  bool is_claimed = false;
  std::weak_ptr<NodeLink> link;
};

NodeLink::Claim::Claim(runtime::Core& core, const Membership& membership, const Options& options) {
  using Key = decltype(key_of(core, 0, options));
  thread_local std::map<Key, std::shared_ptr<Entry>> entries;
  std::erase_if(entries, [](const auto& each) {
    return each.second.use_count() == 1 && each.second->link.expired();
  });
  std::shared_ptr<Entry>& known = entries[key_of(core, membership.node_instance, options)];
  if (!known) known = std::make_shared<Entry>(core.scheduler());
  entry_ = known;
  while (entry_->is_claimed) entry_->waiting.wait_cancellably();
  entry_->is_claimed = true;
  existing_ = entry_->link.lock();
  if (existing_ && existing_->verbs().has_failed()) existing_.reset();
}

NodeLink::Claim::~Claim() {
  entry_->is_claimed = false;
  entry_->waiting.wake_all();
}

void NodeLink::Claim::offer(const std::shared_ptr<NodeLink>& made) { entry_->link = made; }

NodeLink::NodeLink(runtime::Core& core, const Invitation& invitation, ClientId self,
                   std::span<const Source> sources, const Options& options, const std::string& url)
    : token_{invitation.token},
      link_{core, source_for_client(sources, options, invitation.ip, runtime::numa_node_here()),
            invitation.ip, invitation.port, sched::after(core.now(), options.timeout)},
      port_{CorePort::of(core, link_.id())},
      admission_{token_, agree(port_->domain().terms_as_client(), invitation.terms,
                               /*needs_atomics=*/invitation.is_plain == 0)},
      verbs_{*port_, invitation.region, admission_.agreed.atomics != 0, options, url},
      path_{link_.connect(verbs_.queue_pair(), admission_, options)} {
  check_gid(path_, options);
  if (admission_.agreed.atomics != 0)
    SendQueue::Lane{verbs_}.try_atomics({self.index * sizeof(std::uint64_t)});
  link_.on_removal([this] { verbs_.close("this host's RDMA device was removed"); });
}

}  // namespace pippin::rdma::verbs
