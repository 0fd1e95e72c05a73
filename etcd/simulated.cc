#include "etcd/simulated.h"

#include "base/fail.h"

namespace pippin::etcd {

using namespace std::chrono_literals;

class SimulatedEtcd::Connection final : public EtcdClient {
 public:
  explicit Connection(SimulatedEtcd& etcd) : etcd_{etcd} {}

  Snapshot read(std::string_view prefix) override {
    return ask([&] {
      Snapshot snapshot{etcd_.revision_};
      for (const auto& [key, held] : etcd_.keys_) {
        if (key.starts_with(prefix) && !held.entry.value.empty())
          snapshot.entries.push_back(held.entry);
      }
      return snapshot;
    });
  }

  void await_change(std::string_view prefix, Mark seen, Duration /*period*/) override {
    const auto has_changed = [&] {
      return std::ranges::any_of(etcd_.keys_, [&](const auto& each) {
        return each.first.starts_with(prefix) && each.second.entry.changed > seen.revision;
      });
    };
    while (!ask(has_changed)) {
    }
  }

  bool swap(std::string_view key, Revision changed, std::string_view value,
            std::string_view erased) override {
    return ask([&] {
      if (etcd_.keys_[std::string{key}].entry.changed != changed) return false;
      etcd_.set(key, value, 0);
      if (!erased.empty()) etcd_.set(erased, {}, 0);
      return true;
    });
  }

  Grant grant(Duration length) override {
    return ask([&] {
      etcd_.leases_[++etcd_.last_lease_] = {length, Clock::now() + length};
      return Grant{etcd_.last_lease_, length};
    });
  }

  bool renew(Lease lease) override {
    return on_lease(lease, [](Term& term) { term.end = Clock::now() + term.length; });
  }

  bool put(std::string_view key, std::string_view value, Lease lease) override {
    return on_lease(lease, [&](Term&) { etcd_.set(key, value, lease); });
  }

  void revoke(Lease lease) override {
    on_lease(lease, [](Term& term) { term.end = {}; });
  }

 private:
  void travel() const {
    runtime::Core& core = runtime::Core::here();
    sleep_for(100us + Duration{core.random().below(2'000'000)});
    if (etcd_.cut_off.contains(&core.runtime()))
      fail(Errc::kUnavailable, "the simulation has cut the way to etcd");
  }

  template <class Work>
  std::invoke_result_t<Work> ask(Work work) {
    travel();
    etcd_.end_lapsed_leases();
    auto answer = work();
    travel();
    return answer;
  }

  bool on_lease(Lease lease, FunctionRef<void(Term&)> work) {
    return ask([&] {
      const auto found = etcd_.leases_.find(lease);
      if (found != etcd_.leases_.end()) work(found->second);
      return found != etcd_.leases_.end();
    });
  }

  SimulatedEtcd& etcd_;
};

SimulatedEtcd& SimulatedEtcd::of(runtime::Simulation& simulation, const std::string& name) {
  std::shared_ptr<void>& named = simulation.equipment("etcd://" + name);
  if (!named) named = std::make_shared<SimulatedEtcd>();
  return *static_cast<SimulatedEtcd*>(named.get());
}

std::unique_ptr<EtcdClient> SimulatedEtcd::connect() { return std::make_unique<Connection>(*this); }

void SimulatedEtcd::set(std::string_view key, std::string_view value, EtcdClient::Lease lease) {
  keys_[std::string{key}] = {{std::string{key}, std::string{value}, ++revision_}, lease};
}

void SimulatedEtcd::end_lapsed_leases() {
  const Time now = Clock::now();
  if (std::erase_if(leases_, [now](const auto& each) { return each.second.end <= now; }) == 0)
    return;
  for (auto& [key, held] : keys_) {
    if (held.lease != 0 && !leases_.contains(held.lease)) held = {{key, {}, ++revision_}};
  }
}

}  // namespace pippin::etcd
