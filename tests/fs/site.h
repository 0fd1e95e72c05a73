#pragma once

#include <deque>
#include <map>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "base/random.h"
#include "base/scope_guard.h"
#include "etcd/simulated.h"
#include "fs/agent/agent.h"
#include "fs/client/client.h"
#include "fs/storage/check.h"
#include "runtime/metrics.h"

namespace pippin::fs {

/// So many, times `PIPPIN_TEST_SCALE`.
inline std::uint64_t seed_count(std::uint64_t usual) {
  const char* const scale = std::getenv("PIPPIN_TEST_SCALE");  // NOLINT(concurrency-mt-unsafe)
  return usual * (scale != nullptr ? std::stoul(scale) : 1);
}

/// Keeps what was flushed apart from what was only written. Writes and flushes take a random time.
class SimulatedDisk final : public Disk {
 public:
  static constexpr std::size_t kSector = 512;

  void allocate(File /*file*/, std::uint64_t /*size*/) override {}
  std::uint64_t free_bytes() override { return kGiB; }
  std::string path_of(File file) const override {
    return "file " + std::to_string(static_cast<int>(file));
  }

  void read(File file, std::uint64_t offset, MutableBytes into) override {
    std::ranges::fill(into, std::byte{});
    for (const Sectors* const sectors : {&durable_, &cached_}) {
      for (auto each = sectors->lower_bound({file, offset / kSector});
           each != sectors->end() &&
           each->first < Place{file, divide_up(offset + into.size(), kSector)};
           ++each) {
        const std::uint64_t start = std::max(offset, each->first.second * kSector);
        each->second.copy(reinterpret_cast<char*>(into.data()) + (start - offset),
                          offset + into.size() - start, start % kSector);
      }
    }
  }

  void write(File file, std::span<const Piece> pieces) override {
    pass_time();
    for (auto [offset, bytes] : pieces) {
      while (!bytes.empty()) {
        std::string sector(kSector, '\0');
        read(file, round_down(offset, kSector), std::as_writable_bytes(std::span{sector}));
        const std::size_t size = bytes.copy(&sector[offset % kSector], kSector - offset % kSector);
        cached_[{file, offset / kSector}] = std::move(sector);
        bytes.remove_prefix(size);
        offset += size;
      }
    }
    count_point();
  }

  void flush(File file) override {
    const Sectors before = cached_;
    pass_time();
    for (const auto& [place, sector] : before) {
      if (place.first != file) continue;
      durable_[place] = sector;
      if (const auto now = cached_.find(place); now != cached_.end() && now->second == sector)
        cached_.erase(now);
    }
    count_point();
  }

  /// Each sector that was not flushed stays or goes. Every call then fails, until `is_off` is
  /// cleared.
  void cut_power() {
    const std::uint64_t odds = random_word() % 5;
    for (const auto& [place, sector] : std::exchange(cached_, {})) {
      if (random_word() % 4 < odds) durable_[place] = sector;
    }
    is_off = true;
  }

  void damage(File file, std::uint64_t offset) {
    durable_.at({file, offset / kSector})[offset % kSector] ^= 1;
  }

  bool is_off = false;
  std::uint64_t points = 0;  ///< Writes and flushes so far.
  std::uint64_t cut_at = 0;
  bool only_kills = false;  ///< At `cut_at` the agent dies, and the page cache stays.

 private:
  using Place = std::pair<File, std::uint64_t>;
  using Sectors = std::map<Place, std::string>;

  void pass_time() const {
    sched::Scheduler::here().pause(Duration{random_word() % 300'000});
    if (is_off) fail(Errc::kFailed, "the power is off");
  }

  void count_point() {
    if (++points != cut_at) return;
    if (!only_kills) cut_power();
    is_off = true;
    fail(Errc::kFailed, "the power is off");
  }

  Sectors durable_;
  Sectors cached_;
};

/// A simulated machine: a disk, and an agent on a runtime of its own.
class Machine {
 public:
  static constexpr std::chrono::milliseconds kLease{100};

  Machine(const std::string& name, bool is_replica, std::uint64_t size = 4 * kMiB)
      : options_{.listen = {"sim://" + name}, .size = size, .lease = kLease} {
    if (is_replica) options_.cluster = etcd::ClusterUrl::parse("etcd://etcd:1/files");
  }

  static etcd::SimulatedEtcd& etcd() {
    return etcd::SimulatedEtcd::of(*runtime::Simulation::of_thread(), "files+fs");
  }

  void start() {
    is_ready = is_stopping_ = disk.is_off = false;
    failure.clear();
    runtime = &runtime::Simulation::of_thread()->add_runtime({.cores = 1});
    runtime->launch(main_);
  }

  void await_ready() {
    for (const Time limit = Clock::now() + 100 * kLease; !is_ready && is_running();
         sleep_for(kLease / 50)) {
      if (Clock::now() > limit) fail(Errc::kTimedOut, "{} does not come to serve", url());
    }
  }

  void stop() {
    for (is_stopping_ = true; is_running();) sched::Scheduler::here().pause(kLease / 50);
  }

  /// Nobody hears a word from it again.
  void crash() {
    if (!is_running()) return;
    disk.cut_power();
    if (options_.cluster) etcd().cut_off.insert(runtime);
    runtime->abort(nullptr);
    stop();
  }

  bool is_running() const { return runtime != nullptr && !runtime->finished(); }
  const std::string& url() const { return options_.listen.front(); }

  std::shared_ptr<Client> client() const {
    return std::make_shared<Client>(url(), Options{.log_size = kSmallestLog}, own_credentials());
  }
  FileSystem connect() const { return Client::wrap(client()); }

  double metric(const std::string& name) const {
    return runtime->core(0).collect_metrics().families().at(name).series.begin()->second.value;
  }

  SimulatedDisk disk;
  runtime::Runtime* runtime = nullptr;
  bool is_ready = false;
  std::string failure;

 private:
  AgentOptions options_;
  bool is_stopping_ = false;
  std::function<void()> main_ = [this] {
    FiberGroup agent;
    agent.spawn([this] {
      try {
        run_agent(disk, options_, [this](std::span<const std::string>) { is_ready = true; });
      } catch (const Error& error) {
        failure = error.what();
      }
    });
    while (!is_stopping_ && !agent.wait_for(kLease / 50)) {
    }
    agent.cancel();
    agent.join();
  };
};

/// Runs `main` with machines that it may add to, and stops them afterwards.
inline void on_site(std::uint64_t seed, FunctionRef<void(std::deque<Machine>&)> main) {
  std::deque<Machine> machines;
  runtime::Simulation simulation{seed};
  runtime::Runtime& runtime = simulation.add_runtime({.cores = 1});
  const std::function<void()> whole = [&] {
    const ScopeGuard stop_all{[&] {
      for (Machine& machine : machines) machine.stop();
    }};
    main(machines);
  };
  runtime.launch(whole);
  const bool has_ended = simulation.run(Time{std::chrono::minutes{10}});
  runtime.rethrow_failure();
  require(has_ended, "a simulation of the file system hangs");
}

inline Machine& add_machine(std::deque<Machine>& machines, bool is_replica = false,
                            std::uint64_t size = 4 * kMiB) {
  Machine& machine =
      machines.emplace_back("agent" + std::to_string(machines.size()), is_replica, size);
  machine.start();
  machine.await_ready();
  return machine;
}

/// Stops the machines, and returns all that `pippin fs check` would complain of.
inline std::vector<std::string> faults_of(std::deque<Machine>& machines, bool repairs = false) {
  std::vector<Disk*> disks;
  for (Machine& machine : machines) {
    machine.stop();
    disks.push_back(&machine.disk);
  }
  CheckReport report = check(disks, repairs);
  for (const auto& each : report.disks)
    report.differences.insert(report.differences.end(), each.faults.begin(), each.faults.end());
  return report.differences;
}

inline std::string contents_of(const File& file) {
  std::string bytes(file.status().size, '\0');
  bytes.resize(file.read(0, bytes));
  return bytes;
}

inline std::string noise(Random& random, std::size_t size) {
  std::string bytes(size, static_cast<char>('a' + random.below(26)));
  for (std::size_t at = 0; at < size; at += 1 + random.below(64))
    bytes[at] = static_cast<char>(random.next());
  return bytes;
}

/// Matches a callable that throws a `FileError` of that number.
inline auto Refuses(int number, const std::string& text = "") {  // NOLINT(*-identifier-naming)
  return testing::Throws<FileError>(
      testing::AllOf(testing::Property(&FileError::number, number),
                     testing::Property(&FileError::what, testing::HasSubstr(text))));
}

}  // namespace pippin::fs
