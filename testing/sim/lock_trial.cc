#include "testing/sim/lock_trial.h"

#include "base/scope_guard.h"
#include "runtime/per_core.h"
#include "testing/sim/fault_injector.h"
#include "testing/sim/lock_checker.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;

class LockTrial {
 public:
  LockTrial(std::uint64_t seed, const Constraints& constraints)
      : scenario_{Scenario::of(seed, constraints)},
        simulation_{seed},
        nodes_{std::make_shared<rdma::sim::MemoryNode>(simulation_, kMiB, scenario_.network)},
        injector_{nodes_, report_.tally},
        // Joining a lock's queue takes a few round trips.
        head_start_{150 * scenario_.network.disorder.jitter},
        options_{.lease = std::chrono::ceil<std::chrono::milliseconds>(
                     std::max<Duration>(10ms, 4 * head_start_))},
        impatient_{simulation_.random().below(2) == 0},
        sharing_percent_{simulation_.random().below(3) * 40},
        is_crowded_{simulation_.random().below(3) == 0} {
    options_.names = is_crowded_ ? 1 + simulation_.random().below(2) : 0;
    checkers_.resize(is_crowded_ ? 2 * options_.names + 2 : std::min(scenario_.keys, 2U),
                     LockChecker{is_orderly() ? std::optional{head_start_} : std::nullopt});
  }

  Report run() {
    try {
      play();
    } catch (const std::exception& error) {
      report_.failure = fmt::format("{}\n", error.what());
    }
    report_.tally.counts[Tally::kSeeds] = 1;
    for (const LockChecker& checker : checkers_) {
      report_.tally.counts[Tally::kLockOrdersChecked] += checker.orders_checked();
    }
    report_.story = fmt::format("{} compute nodes, {} locks, a lease of {} ms, {}% readers\n{}",
                                runtimes_.size(), checkers_.size(), options_.lease.count(),
                                sharing_percent_, injector_.log());
    return std::move(report_);
  }

 private:
  bool is_orderly() const {
    return scenario_.injected_faults.empty() && scenario_.network.disorder.stalls == 0 &&
           !is_crowded_;
  }

  /// Without a fault, the clients must have left nothing behind.
  void check_all_are_free() {
    const auto clients = open_locks({});
    for (std::size_t name = 0; name < checkers_.size(); ++name) {
      const auto request = clients.here().acquire(std::to_string(name), false, std::nullopt);
      if (!request)
        fail(Errc::kCorrupt, "a lock is not free at the end, although there was no fault");
      request->drop();
      sleep_for(head_start_);
    }
  }

  runtime::PerCore<kv::LockClient> open_locks(const rdma::Options& fabric) {
    return {"Locks", [&](runtime::ServiceSet& services) -> kv::LockClient& {
              auto& connection =
                  services.start<rdma::Connection>(runtime::Core::here(), nodes_.front(), fabric);
              return services.start<kv::LockClient>(
                  connection, options_,
                  kv::LockClient::Authority{connection.membership().first_token});
            }};
  }

  void play() {
    injector_.plan(scenario_.injected_faults);
    for (const Scenario::ComputeNode& node : scenario_.compute_nodes) {
      runtimes_.push_back(&simulation_.add_runtime({.cores = node.cores, .stack_size = 64 * kKiB}));
      runtimes_.back()->launch(mains_.emplace_back([this, &node] { work(node); }));
    }
    const auto is_busy = [this](const runtime::Runtime* each) {
      return !each->finished() && !injector_.has_crashed(*each);
    };
    simulation_.run(Time{2'000 * options_.lease});
    const bool progressed = std::ranges::none_of(runtimes_, is_busy);

    injector_.plan({});
    over_ = true;
    for (runtime::Runtime* const runtime : runtimes_) {
      runtime->abort(nullptr);
      for (unsigned index = 0; index < runtime->core_count(); ++index) {
        simulation_.processor_of(runtime->core(index)).suspend_until({});
      }
    }
    const bool stopped = simulation_.run(simulation_.now() + 1min);
    for (const runtime::Runtime* const runtime : runtimes_) runtime->rethrow_failure();
    if (!progressed) fail(Errc::kTimedOut, "no progress: a lock is never given");
    if (!stopped) fail(Errc::kTimedOut, "no progress: a client cannot close its locks");
    if (!scenario_.is_calm) return;
    runtime::Runtime& inspector = simulation_.add_runtime({.cores = 1});
    inspector.launch(mains_.emplace_back([this] { check_all_are_free(); }));
    simulation_.run();
    inspector.rethrow_failure();
  }

  /// A compute node's main fiber. It opens the locks again whenever a connection breaks.
  void work(const Scenario::ComputeNode& node) {
    for (bool done = false; !done && !over_;) {
      try {
        // When fairness is checked, use the default options. A short send queue could delay a
        // client for longer than `head_start_`, which would look unfair.
        const auto clients = open_locks(is_orderly() ? rdma::Options{} : node.options.fabric);
        on_each_core([&] {
          kv::LockClient& client = clients.here();
          FiberGroup fibers{OnFailure::kCancelOthers};
          for (unsigned i = 0; i < node.fibers_per_core; ++i) {
            fibers.spawn([&] {
              for (unsigned calls = scenario_.calls_per_fiber / 2; calls != 0; --calls) {
                take_turn(client);
              }
            });
          }
          fibers.join();
          count(client.counters());
        });
        done = true;
      } catch (const Error& error) {
        if (error.code() != Errc::kConnectionLost) throw;
      }
    }
  }

  void take_turn(kv::LockClient& client) {
    Random& random = runtime::Core::here().random();
    const auto up_to = [&](Duration most) {
      return Duration{random.below(static_cast<std::uint64_t>(most.count()))};
    };
    sleep_for(up_to(head_start_));
    const std::size_t name = random.below(checkers_.size());
    const bool shared = random.below(100) < sharing_percent_;
    std::optional<Time> deadline = sched::kNever;
    if (impatient_ && random.below(4) == 0) deadline = Clock::now() + up_to(4 * head_start_);
    if (impatient_ && random.below(8) == 0) deadline.reset();

    LockChecker& checker = checkers_[name];
    const auto asked = checker.on_asked(shared, deadline.has_value());
    const ScopeGuard leave{[&] {
      if (asked->granted) asked->granted->drop();
      checker.on_gone(asked);
    }};
    ++report_.tally.counts[Tally::kCalls];
    std::shared_ptr<kv::LockRequest> request;
    try {
      request = client.acquire(std::to_string(name), shared, deadline);
    } catch (const Error& error) {
      if (error.code() != Errc::kFull || !is_crowded_) throw;
    }
    if (!request) return;
    checker.on_entered(asked, std::move(request));
    const Duration longest_hold = random.below(16) == 0 ? 2 * options_.lease : head_start_;
    for (const Time end = Clock::now() + up_to(longest_hold); Clock::now() < end;) {
      sleep_until(std::min(end, Clock::now() + head_start_));
      checker.check_exclusion(asked);
    }
  }

  void count(const kv::LockClient::Counters& counters) {
    report_.tally.counts[Tally::kLockTakeovers] += counters.takeovers;
    report_.tally.counts[Tally::kLostLeases] += counters.lost_leases;
    if (scenario_.is_calm && counters.takeovers + counters.lost_leases != 0) {
      fail(Errc::kCorrupt, "a lease was lost, although there was no fault");
    }
  }

  Scenario scenario_;
  Report report_;
  std::deque<std::function<void()>> mains_;
  runtime::Simulation simulation_;
  std::vector<std::shared_ptr<rdma::sim::MemoryNode>> nodes_;
  FaultInjector injector_;
  Duration head_start_;
  kv::LockOptions options_;
  bool impatient_;
  std::uint64_t sharing_percent_;
  bool is_crowded_;  // There are more names than the table has entries.
  std::vector<LockChecker> checkers_;
  std::vector<runtime::Runtime*> runtimes_;
  bool over_ = false;
};

}  // namespace

Report run_lock_trial(std::uint64_t seed, const Constraints& constraints) {
  return std::make_unique<LockTrial>(seed, constraints)->run();
}

}  // namespace pippin::sim
