// Power cuts and lost agents, in the simulator.

#include "tests/fs/site.h"

namespace pippin::fs {
namespace {

using namespace std::chrono_literals;

/// All that is below a directory, as text.
std::string picture_of(const FileSystem& files, const std::string& path) {
  const std::optional<Status> status = files.link_status(path);
  if (!status) return {};
  std::string text = fmt::format("{} {:o} {} {} {} ", path, status->mode, status->links,
                                 status->size, status->changed.time_since_epoch().count());
  if (S_ISREG(status->mode)) text += std::to_string(hash_of(contents_of(files.open_file(path))));
  text += '\n';
  if (!S_ISDIR(status->mode)) return text;
  std::vector<DirectoryEntry> entries = files.list(path);
  std::ranges::sort(entries, {}, &DirectoryEntry::name);
  for (const DirectoryEntry& entry : entries) text += picture_of(files, path + '/' + entry.name);
  return text;
}

/// Makes random changes in a directory of its own, and remembers each state that may outlast a
/// crash.
class Writer {
 public:
  Writer(std::string folder, std::uint64_t seed) : folder_{std::move(folder)}, random_{seed} {}

  /// It ends early if its agent is lost.
  void run(const Machine& machine, int steps) try {
    const FileSystem files = machine.connect();
    for (; steps != 0; --steps) {
      step(files);
      if (random_.below(6) == 0) sync(files);
      if (random_.below(8) == 0) sleep_for(Duration{random_.below(30'000'000)});
    }
    sync(files);
    is_finished = true;
  } catch (const Error& error) {
    complaint = error.what();
  }

  void expect_a_prefix(const FileSystem& files) {
    const std::string found = picture_of(files, folder_);
    // An operation that was cut short may have taken effect, and has no picture.
    EXPECT_TRUE(std::ranges::count(pictures_, found) != 0 ||
                (is_in_doubt_ && std::ranges::count(outdated_, found) == 0))
        << found << "is not\n"
        << pictures_.front() << "nor any of the " << pictures_.size() - 1 << " later states";
    outdated_.insert(outdated_.end(), pictures_.begin(), pictures_.end());
    std::erase(outdated_, found);
    pictures_ = {found};
    is_in_doubt_ = false;
  }

  bool is_finished = false;
  std::string complaint;

 private:
  void sync(const FileSystem& files) {
    files.sync();
    outdated_.insert(outdated_.end(), pictures_.begin(), pictures_.end() - 1);
    pictures_.erase(pictures_.begin(), pictures_.end() - 1);
  }

  std::string any_path() {
    return folder_ + (random_.below(3) == 0 ? "/a/" : "/") +
           static_cast<char>('a' + random_.below(4));
  }

  void step(const FileSystem& files) {
    const std::string path = any_path();
    const std::uint64_t kind = files.status(folder_) ? random_.below(12) : 12;
    is_in_doubt_ = true;
    try {
      switch (kind) {
        case 0: files.make_directory(path); break;
        case 1: files.remove(path); break;
        case 2: files.rename(path, any_path()); break;
        case 3: files.make_link(path, any_path()); break;
        case 4: files.change(path, {.size = random_.below(20'000)}); break;
        case 5:
        case 6: files.open_file(path, O_WRONLY | O_CREAT); break;
        case 12: files.make_directory(folder_); break;
        default:
          files.open_file(path, O_WRONLY)
              .write(random_.below(20'000), noise(random_, 1 + random_.below(30'000)));
      }
    } catch (const FileError& error) {
      if (error.number() == EIO) throw;
    }
    pictures_.push_back(picture_of(files, folder_));
    is_in_doubt_ = false;
  }

  std::string folder_;
  Random random_;
  std::vector<std::string> pictures_{""};  // From the last that was synced.
  std::vector<std::string> outdated_;
  bool is_in_doubt_ = false;
};

/// Returns whether the work reached that point.
bool cut_power_at(std::uint64_t seed, std::uint64_t point) {
  bool is_reached = false;
  on_site(seed, [&](std::deque<Machine>& machines) {
    Machine& machine = machines.emplace_back("alone", false, kMiB);
    machine.disk.cut_at = point;
    std::array writers{Writer{"one", seed}, Writer{"two", ~seed}};
    for (int life = 0; life < 2; ++life) {
      machine.start();
      machine.await_ready();
      if (life == 1) {
        ASSERT_EQ(machine.failure, "");
      }
      FiberGroup fibers;
      for (Writer& writer : writers) {
        if (life == 1) writer.expect_a_prefix(machine.connect());
        fibers.spawn([&] { writer.run(machine, life == 0 ? 80 : 5); });
      }
      fibers.join();
      machine.stop();
      is_reached |= machine.disk.is_off;
      machine.disk.cut_at = 0;
    }
    EXPECT_THAT(faults_of(machines), testing::IsEmpty());
  });
  return is_reached;
}

TEST(FileSystemCrash, LeavesAPrefixWithAllThatWasSyncedAtEveryPoint) {
  for (std::uint64_t seed = 1; seed <= seed_count(1); ++seed) {
    std::uint64_t point = 1;
    while (!HasFailure() && cut_power_at(seed, point)) ++point;
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ", point " << point;
    EXPECT_GT(point, 50U);
  }
}

TEST(FileSystemCrash, LosesNothingWhileTheJournalTurnsOver) {
  for (std::uint64_t point = 0; point < 16; ++point) {
    on_site(point, [&](std::deque<Machine>& machines) {
      Machine& machine = add_machine(machines, false, kMiB);
      std::uint64_t synced = 0;
      try {
        const File file = machine.connect().open_file("file", O_WRONLY | O_CREAT);
        // Each sync takes one frame, and a journal has space for about 2,300 frames.
        for (;; ++synced) {
          if (synced == 2'296) machine.disk.cut_at = machine.disk.points + 1 + point;
          file.change({.size = synced + 1});
          file.sync();
        }
      } catch (const FileError&) {
        machine.stop();
      }
      machine.start();
      machine.await_ready();
      EXPECT_LE(machine.connect().status("file")->size - synced, 1U) << point;
    });
  }
}

TEST(FileSystemCrash, KeepsWhatItHasShownAfterItsAgentWasKilled) {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    on_site(seed, [&](std::deque<Machine>& machines) {
      Machine& machine = add_machine(machines, false, kMiB);
      machine.disk.only_kills = true;
      try {
        const FileSystem files = machine.connect();
        machine.disk.cut_at = machine.disk.points + 1 + seed % 3;
        for (int i = 0;; ++i, files.sync()) files.make_directory(std::to_string(i));
      } catch (const FileError&) {
        machine.stop();
      }
      const auto names_after_a_start = [&] {
        machine.start();
        machine.await_ready();
        return machine.connect().list("/").size();
      };
      const std::size_t shown = names_after_a_start();
      machine.crash();
      EXPECT_EQ(names_after_a_start(), shown) << seed;
    });
  }
}

/// Clients on all machines add records to one file. Each must see all that were added before it
/// looked.
class NodeState {
 public:
  void run(const Machine& machine, const bool& is_over) try {
    const File file = machine.connect().open_file("ledger", O_RDWR | O_CREAT);
    while (!is_over) {
      const std::set<std::string> before = synced_;
      const std::size_t added = added_;
      const std::string all = contents_of(file);
      for (const std::string& record : before) EXPECT_THAT(all, testing::HasSubstr(record));
      if (is_calm) {
        EXPECT_GE(all.size(), added * kRecordSize);
      }
      const std::string record = fmt::format("<{:06}>", ++begun_);
      file.append(record);
      ++added_;
      if (random_word() % 4 == 0) {
        file.sync();
        synced_.insert(record);
      }
      sleep_for(Duration{random_word() % 20'000'000});
    }
  } catch (const Error& error) {
    EXPECT_FALSE(is_calm) << error.what();
  }

  void expect_all(const FileSystem& files) const {
    const std::string all = contents_of(files.open_file("ledger", O_RDONLY | O_CREAT));
    for (const std::string& record : synced_) EXPECT_THAT(all, testing::HasSubstr(record));
    if (is_calm) {
      EXPECT_EQ(all.size(), added_ * kRecordSize);
    }
  }

  bool is_calm = true;

 private:
  static constexpr std::size_t kRecordSize = 8;

  std::set<std::string> synced_;
  std::size_t begun_ = 0;
  std::size_t added_ = 0;
};

void strike(std::deque<Machine>& machines, Machine& victim) {
  const Duration length{random_word() % 300'000'000};
  const std::uint64_t kind = random_word() % 5;
  if (kind == 0) {
    for (Machine& each : machines) each.disk.cut_power();
    for (Machine& each : machines) each.crash();
  } else if (kind < 3) {
    kind == 1 ? victim.crash() : victim.stop();
  } else {
    Machine::etcd().cut_off.insert(victim.runtime);
    if (kind == 3)
      runtime::Simulation::of_thread()
          ->processor_of(victim.runtime->core(0))
          .suspend_until(Clock::now() + length);
  }
  sleep_for(length);
  Machine::etcd().cut_off.clear();
}

void restart_all(std::deque<Machine>& machines) {
  for (Machine& machine : machines) {
    if (!machine.is_running()) machine.start();
  }
  for (const Time limit = Clock::now() + 10s; Clock::now() < limit; sleep_for(10ms)) {
    for (Machine& machine : machines) ASSERT_TRUE(machine.is_running()) << machine.failure;
    const auto is_whole = [&](const Machine& each) {
      return each.is_ready &&
             each.metric("pippin_fs_replicas") == static_cast<double>(machines.size());
    };
    if (std::ranges::all_of(machines, is_whole)) return;
  }
  FAIL() << "the chain does not heal";
}

void play_chain(std::uint64_t seed) {
  on_site(seed, [&](std::deque<Machine>& machines) {
    for (std::uint64_t count = 2 + seed % 2; count != 0; --count) add_machine(machines, true);
    std::deque<Writer> writers;
    for (std::size_t i = 0; i < machines.size(); ++i)
      writers.emplace_back("writer" + std::to_string(i), seed + i);
    NodeState node_state;
    for (int round = 0; round < 4 && !testing::Test::HasFailure(); ++round) {
      bool is_over = false;
      FiberGroup fibers;
      for (std::size_t i = 0; i < machines.size(); ++i) {
        writers[i].is_finished = false;
        fibers.spawn([&, i] { writers[i].run(machines[i], 30); });
        fibers.spawn([&, i] { node_state.run(machines[i], is_over); });
      }
      sleep_for(Duration{random_word() % 100'000'000});
      node_state.is_calm = round == 0;
      if (round != 0) strike(machines, machines[random_word() % machines.size()]);
      restart_all(machines);
      is_over = true;
      fibers.join();
      sleep_for(4 * Machine::kLease);  // Until no former client has anything more to publish.
      restart_all(machines);
      const FileSystem files = machines[random_word() % machines.size()].connect();
      for (Writer& writer : writers) {
        EXPECT_TRUE(writer.is_finished || round != 0) << writer.complaint;
        writer.expect_a_prefix(files);
      }
      node_state.expect_all(files);
    }
    EXPECT_THAT(faults_of(machines), testing::IsEmpty());
  });
}

TEST(FileSystemChain, KeepsEveryPromiseThroughCrashesPausesAndCuts) {
  for (std::uint64_t seed = 1; seed <= seed_count(20) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    play_chain(seed);
  }
}

TEST(FileSystemChain, CarriesAClientsUnsyncedWritesOverTheDeathOfTheHead) {
  on_site(1, [](std::deque<Machine>& machines) {
    for (int i = 0; i < 3; ++i) add_machine(machines, true);
    const File file = machines[2].connect().open_file("file", O_RDWR | O_CREAT);
    file.append("before ");
    machines[0].crash();
    file.append("after");
    file.sync();
    machines[2].crash();
    EXPECT_EQ(contents_of(machines[1].connect().open_file("file")), "before after");
  });
}

TEST(FileSystemChain, GivesAReturningNodeOnlyWhatItHasMissed) {
  on_site(1, [](std::deque<Machine>& machines) {
    for (int i = 0; i < 2; ++i) add_machine(machines, true);
    Random random{1};
    for (int i = 0; i < 20; ++i)
      machines[0]
          .connect()
          .open_file(std::to_string(i), O_WRONLY | O_CREAT)
          .write(0, noise(random, 40'000));
    machines[1].crash();
    machines[0].connect().open_file("7", O_WRONLY).write(5'000, "changed");
    restart_all(machines);
    EXPECT_EQ(machines[1].metric("pippin_fs_caught_up_inodes_total"), 1);
    EXPECT_EQ(machines[1].metric("pippin_fs_caught_up_blocks_total"), 1);
    EXPECT_THAT(faults_of(machines), testing::IsEmpty());
  });
}

TEST(FileSystemChain, HealsANodeThatLosesPowerAtAnyPointOfCatchingUp) {
  for (std::uint64_t point = 1; point <= 12; ++point) {
    on_site(point, [&](std::deque<Machine>& machines) {
      for (int i = 0; i < 2; ++i) add_machine(machines, true);
      machines[1].crash();
      const std::string bytes(40'000, 'x');
      machines[0].connect().open_file("file", O_WRONLY | O_CREAT).write(0, bytes);
      machines[1].disk.cut_at = machines[1].disk.points + point;
      machines[1].start();
      sleep_for(10 * Machine::kLease);
      machines[1].crash();
      machines[1].disk.cut_at = 0;
      restart_all(machines);
      EXPECT_EQ(contents_of(machines[1].connect().open_file("file")), bytes) << point;
      EXPECT_THAT(faults_of(machines), testing::IsEmpty()) << point;
    });
  }
}

TEST(FileSystemDamage, IsNamedByPlaceAndRepairedFromAReplica) {
  on_site(1, [](std::deque<Machine>& machines) {
    for (int i = 0; i < 2; ++i) add_machine(machines, true);
    const std::string bytes(3 * kBlockSize, 'x');
    machines[0].connect().open_file("file", O_WRONLY | O_CREAT).write(0, bytes);
    machines[1].disk.damage(Disk::File::kBlocks, kBlockSize + 9);
    EXPECT_EQ(contents_of(machines[1].connect().open_file("file")), bytes);
    EXPECT_EQ(machines[1].metric("pippin_fs_repaired_blocks_total"), 1);

    machines[1].stop();
    for (const Disk::File journal : {Disk::File::kJournal0, Disk::File::kJournal1})
      machines[1].disk.damage(journal, 3);
    restart_all(machines);
    ASSERT_THAT(faults_of(machines), testing::IsEmpty());

    machines[0].disk.damage(Disk::File::kBlocks, 2 * kBlockSize);
    EXPECT_THAT(faults_of(machines),
                testing::ElementsAre("block 2, at byte 4096 of \"/file\", is damaged"));
    EXPECT_THAT(faults_of(machines, /*repairs=*/true), testing::IsEmpty());

    for (Machine& each : machines) each.disk.damage(Disk::File::kBlocks, 3 * kBlockSize);
    restart_all(machines);
    EXPECT_THAT([&] { contents_of(machines[0].connect().open_file("file")); },
                Refuses(EIO, "block 3, at byte 8192"));
  });
}

TEST(FileSystemDamage, OfAnyFrameOfTheJournalIsRefusedAndNeverTakenForACrash) {
  on_site(1, [](std::deque<Machine>& machines) {
    Machine& machine = add_machine(machines);
    for (const char* const name : {"a", "b"}) machine.connect().make_directory(name);
    machine.stop();
    for (std::uint64_t frame = 0; frame < 5; ++frame) {
      machine.disk.damage(Disk::File::kJournal0, frame * 4096 + 1);
      machine.start();
      machine.await_ready();
      EXPECT_THAT(machine.failure,
                  testing::HasSubstr(fmt::format("is damaged at byte {};", frame * 4096)));
      machine.stop();
      machine.disk.damage(Disk::File::kJournal0, frame * 4096 + 1);
    }
    machine.disk.damage(Disk::File::kBlocks, 9);
    EXPECT_THAT(faults_of(machines), testing::ElementsAre(testing::HasSubstr("upgrade it")));
  });
}

}  // namespace
}  // namespace pippin::fs
