#include "etcd/membership.h"

#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "runtime/log.h"

namespace pippin::etcd {

void Membership::run(Participant& self) {
  const auto keep_lease = [&] {
    if (!registration_.keep([&] { return self.status(); }) && options_.logs)
      runtime::log("this member's lease has lapsed; it joins the {} again", options_.group);
  };
  const Duration pause = options_.lease / 32;
  started_ = Clock::now();
  FiberGroup fibers{OnFailure::kCancelOthers};
  fibers.spawn([&] {
    set_fiber_name(options_.group + " lease");
    repeat_forever(pause, options_.logs, keep_lease);
  });
  fibers.spawn([&] {
    set_fiber_name(options_.group + " reconciler");
    repeat_forever(pause, options_.logs, [&] { reconcile(self); });
  });
  fibers.join();
  throw Cancelled{};
}

void Membership::reconcile(Participant& self) {
  const bool was_published = registration_.is_published();
  is_current_ = false;
  const EtcdClient::Snapshot keys = etcd_.read("");

  // After a restart of all members, the first member to return waits one lease period for the
  // others before it drops them.
  const Plan plan = self.plan(keys, Clock::now() < started_ + registration_.granted());

  const auto entry_of = [&](const std::string& key) {
    return std::ranges::find(keys.entries, key, &EtcdClient::Entry::key);
  };
  const auto own = entry_of(options_.members_prefix + options_.name);

  // Do not store a plan while this member's own status is missing from etcd. That plan would drop
  // this member's copies, perhaps in favor of a dead member's.
  if (own == keys.entries.end()) return etcd_.await_change("", keys.mark(), options_.lease / 3);

  // Until this process has published its status, a foreign status is no error: it may be left over
  // from an earlier process of the same name.
  const std::optional<std::string> rival = self.rival_in(own->value);
  if (rival && was_published) fail(Errc::kMisuse, "{}", *rival);
  registration_.note(own->value);

  if (plan.is_held_back) return sleep_for(options_.lease / 32);
  if (!plan.next) {
    is_current_ = !rival;
    return etcd_.await_change("", keys.mark(), options_.lease / 3);
  }

  // The members delay in the order of their keys, so that they do not all race for the CAS. Usually
  // the first member's CAS is the one that succeeds.
  const auto ahead = std::count_if(keys.entries.begin(), own, [&](const EtcdClient::Entry& each) {
    return each.key.starts_with(options_.members_prefix);
  });
  sleep_for(options_.lease / 32 * std::min<std::ptrdiff_t>(ahead, 8));
  etcd_.swap(options_.configuration_key, entry_of(options_.configuration_key)->changed, *plan.next,
             {});
}

}  // namespace pippin::etcd
