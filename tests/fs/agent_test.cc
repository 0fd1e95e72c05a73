// Leases, validation, coalescing and limits.

#include "fs/log.h"
#include "fs/storage/state.h"
#include "tests/fs/site.h"
#include "tests/support/expect_error.h"
#include "tests/support/temporary_folder.h"

namespace pippin::fs {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

TEST(FileSystemValidation, RefusesAWholeChunkThatBreaksARule) {
  constexpr SessionId kSession = 7;
  State state{64};
  state.replace(
      {{kRoot, {S_IFDIR | 0777, 2}, {}, {{"theirs", {2, S_IFREG}}, {"unleased", {3, S_IFREG}}}},
       {2, {S_IFREG | 0644, 1}, {}},
       {3, {S_IFREG | 0666, 1}, {}}},
      {}, {});
  state.apply({kSession, 0, Admit{{1000, 1000}}});
  state.apply({kSession, 9, Lend{{{kRoot, true}, {2, true}}}});
  state.apply({kSession, 0, Allotment{{{1, 2}}, 1'000}});
  const auto publish = [&](const decltype(Entry::change)& last) {
    const std::vector<Entry> entries{{1, Make{kRoot, "a", 10, S_IFDIR | 0755, 1000, 1000}},
                                     {1, Make{10, "b", 11, S_IFDIR | 0755, 1000, 1000}},
                                     {1, Make{10, "file", 12, S_IFREG | 0644, 1000, 1000}},
                                     {1, WriteBlock{12, {0, {1, 5, 5}}}},
                                     {1, Remove{kRoot, "theirs"}},
                                     {1, last}};
    state.apply({kSession, 5, Publish{0, 100, std::string{as_text(rpc::encode(entries))}}});
  };
  const std::string long_target(900, 'x');
  const auto picture = [&] {
    std::multiset<char> bytes;
    for (const char byte : state.checkpoint()) bytes.insert(byte);
    return std::tuple{bytes, state.free_blocks(), state.session_images()[0].reservation.at(0).count,
                      state.weight()};
  };
  const auto before = picture();
  for (const auto& [change, why] : std::vector<std::pair<decltype(Entry::change), std::string>>{
           {Rename{kRoot, "a", 11, "loop"}, "nvalid argument"},
           {Alter{.inode = 3, .size = 0}, "no lease"},
           {WriteBlock{2, {0, {2, 5, 5}}}, "ermission denied"},
           {WriteBlock{12, {1, {3, 5, 5}}}, "not given block 3"},
           {Make{kRoot, "root's", 13, S_IFREG | 04755, 0, 0}, "not permitted"},
           {Make{kRoot, "x/y", 13, S_IFREG, 1000, 1000}, "nvalid argument"},
           {Make{kRoot, "twice", 3, S_IFREG, 1000, 1000}, "cannot be made"},
           {Make{kRoot, "heavy", 13, S_IFLNK, 1000, 1000, long_target}, "not given room"},
           {Forget{12}, "busy"}}) {
    EXPECT_THAT(([&, &last = change] { publish(last); }), FailsWith(Errc::kDenied, why));
    EXPECT_TRUE(picture() == before) << why;
  }
  publish(Forget{2});
  EXPECT_EQ(state.inodes().size(), 5U);
}

TEST(FileSystemLog, NamesTheEntryThatIsDamaged) {
  const Mapping region = Mapping::of_small_pages(LogWriter::region_size(kSmallestLog));
  LogWriter log{region.bytes(), kSmallestLog};
  std::vector<std::uint64_t> starts;
  Random random{1};
  for (int i = 0; i < 20; ++i) {
    starts.push_back(log.head());
    const std::string data = noise(random, 16 * (1 + random.below(256)));
    const auto size = static_cast<std::uint16_t>(data.size());
    log.append({i, WriteBlock{5, {0, {9, size, size, Block::sum_of(data)}}}}, data);
  }
  const std::string whole{log.recall(0, log.head())};
  ASSERT_EQ(parse_log(whole, 0).size(), 20U);
  EXPECT_THAT([&] { parse_log(whole, kSmallestLog); }, FailsWith(Errc::kCorrupt, "at byte"));
  for (int i = 0; i < 2'000; ++i) {
    std::string damaged = whole;
    const std::uint64_t start = starts[random.below(starts.size())];
    char& byte = damaged[start + (i % 2 == 0 ? random.below(48) : 64 + random.below(16))];
    byte = static_cast<char>(byte ^ (1 << random.below(8)));
    ASSERT_THAT([&] { parse_log(damaged, 0); },
                FailsWith(Errc::kCorrupt, fmt::format("at byte {} ", start)));
  }
}

TEST(FileSystemAgent, PublishesNoBlockThatItsOwnChunkOverwritesCutsOffOrDeletes) {
  on_site(1, [](std::deque<Machine>& machines) {
    Machine& machine = add_machine(machines);
    const FileSystem files = machine.connect();
    const std::string block(kBlockSize, 'x');
    const File kept = files.open_file("kept", O_RDWR | O_CREAT);
    for (int i = 0; i < 10; ++i) kept.write(0, block + block);
    kept.change({.size = 7});
    files.open_file("brief", O_WRONLY | O_CREAT).write(0, block);
    files.remove("brief");
    files.sync();
    EXPECT_EQ(machine.metric("pippin_fs_coalesced_bytes_total"), 20 * kBlockSize);
    EXPECT_EQ(contents_of(machine.connect().open_file("kept")), "xxxxxxx");
  });
}

TEST(FileSystemAgent, SaysThatItIsFullAndLosesNothing) {
  on_site(1, [](std::deque<Machine>& machines) {
    const FileSystem files = add_machine(machines, false, 8 * kMiB).connect();
    const std::string piece(3 * kBlockSize, 'x');
    std::size_t pieces = 0;
    const auto fill = [&] {
      const File file = files.open_file("file", O_WRONLY | O_CREAT);
      for (pieces = 0;; ++pieces) file.append(piece);
    };
    for (int round = 0; round < 2; ++round) {
      EXPECT_THAT(fill, Refuses(ENOSPC, "no free blocks"));
      EXPECT_EQ(pieces, 2'047 / 3);
      EXPECT_EQ(machines[0].connect().status("file")->size, pieces * piece.size());
      files.remove("file");
    }
    std::size_t names = 0;
    EXPECT_THAT(
        [&] {
          for (;; ++names) files.make_directory(std::to_string(names));
        },
        Refuses(ENOSPC, "names"));
    EXPECT_GT(names, 10'000U);
    files.remove_directory("0");
    files.make_directory("0");
    files.sync();
    EXPECT_THAT(faults_of(machines), testing::IsEmpty());
  });
}

TEST(FileSystemLeases, LetClientsThatNeedSeveralAllGetOn) {
  on_site(1, [](std::deque<Machine>& machines) {
    Machine& machine = add_machine(machines);
    for (const char* const name : {"a", "b"}) machine.connect().make_directory(name);
    FiberGroup clients;
    for (int i = 0; i < 4; ++i) {
      clients.spawn([&, name = std::to_string(i)] {
        const FileSystem files = machine.connect();
        files.make_directory("a/" + name);
        for (int turn = 0; turn < 30; ++turn, sleep_for(100us)) {
          files.rename("a/" + name, "b/" + name);
          files.rename("b/" + name, "a/" + name);
        }
      });
    }
    clients.join();
    EXPECT_EQ(machine.connect().list("a").size(), 4U);
  });
}

TEST(FileSystemLeases, AreNotWeakenedByAFiberThatLooksAtWhatAnotherRemoves) {
  on_site(1, [](std::deque<Machine>& machines) {
    Machine& machine = add_machine(machines);
    machine.connect().make_directory("d");
    machine.connect().open_file("d/x", O_WRONLY | O_CREAT);
    const FileSystem files = machine.connect();
    files.make_directory("d/y");
    FiberGroup both;
    both.spawn([&] { files.remove("d/x"); });
    both.spawn([&] { files.status("d/x"); });
    both.join();
    EXPECT_FALSE(files.status("d/x"));
    files.sync();
    EXPECT_EQ(machine.connect().list("d").size(), 1U);
  });
}

TEST(FileSystemLeases, PassOnFromASilentClientOnlyWithItsLog) {
  on_site(1, [](std::deque<Machine>& machines) {
    Machine& machine = add_machine(machines);
    runtime::Simulation& simulation = *runtime::Simulation::of_thread();
    runtime::Runtime& other = simulation.add_runtime({.cores = 1});
    const auto stand_still = [&](Duration length) {
      simulation.processor_of(other.core(0)).suspend_until(Clock::now() + length);
      sleep_for(1us);
    };
    bool has_written = false;
    const std::function<void()> main = [&] {
      const File file = machine.connect().open_file("file", O_RDWR | O_CREAT);
      stand_still(10 * Machine::kLease);
      file.append("never synced");  // Nobody has needed its lease, so it goes on.
      has_written = true;
      stand_still(10 * Machine::kLease);
      EXPECT_THAT([&] { file.status(); }, Refuses(EIO, "has been ended"));
    };
    other.launch(main);
    while (!has_written && !other.finished()) sleep_for(1ms);
    EXPECT_EQ(contents_of(machine.connect().open_file("file")), "never synced");
    while (!other.finished()) sleep_for(1ms);
    other.rethrow_failure();
  });
}

TEST(FileSystemLeases, LeaveAFileThatAnotherHasRemovedStale) {
  on_site(1, [](std::deque<Machine>& machines) {
    Machine& machine = add_machine(machines);
    const File file = machine.connect().open_file("file", O_RDWR | O_CREAT);
    machine.connect().remove("file");
    EXPECT_THAT([&] { file.append("x"); }, Refuses(ESTALE));
  });
}

TEST(EmbeddedFileSystem, TakesBytesAsWellAsText) {
  const test::TemporaryFolder folder;
  run({.cores = 1}, [&] {
    const File file = FileSystem::open(folder.path(), {.size = 16 * kMiB, .log_size = 4 * kMiB})
                          .open_file("file", O_RDWR | O_CREAT);
    file.write(1, std::array{std::byte{0xff}});
    file.append(std::array{std::byte{7}});
    std::vector<std::byte> read(8);
    read.resize(file.read(0, read));
    EXPECT_EQ(read, (std::vector{std::byte{0}, std::byte{0xff}, std::byte{7}}));
  });
}

TEST(EmbeddedFileSystem, KeepsItsFilesHolesAndTimesAndHasItsDirectoryToItself) {
  const test::TemporaryFolder folder;
  const Timestamp time{-5s};
  Random random{1};
  const std::string bytes = noise(random, 9 * kMiB + 1);
  run({.cores = 2}, [&] {
    const FileSystem files =
        FileSystem::open(folder.path(), {.size = 16 * kMiB, .log_size = 4 * kMiB});
    EXPECT_THAT([&] { FileSystem::open(folder.path()); }, FailsWith(Errc::kUnavailable, "in use"));
    const File file = files.open_file("/file", O_RDWR | O_CREAT);
    file.write(1024 * kGiB, bytes);
    file.change({.modified = time});
    EXPECT_THAT([&] { on_core(1, [&] { file.status(); }); }, FailsWith(Errc::kMisuse, "core"));
    EXPECT_THAT([&] { file.write(kLargestFile, "x"); }, Refuses(EFBIG));
  });
  run({.cores = 1}, [&] {
    const File file = FileSystem::open(folder.path()).open_file("file");
    EXPECT_EQ(file.status().allocated, 9 * kMiB + kBlockSize);
    EXPECT_EQ(file.status().modified, time);
    std::string read(bytes.size() + 10, 'x');
    read.resize(file.read(1024 * kGiB - 3, read));
    EXPECT_TRUE(read == std::string(3, '\0') + bytes);
  });
}

}  // namespace
}  // namespace pippin::fs
