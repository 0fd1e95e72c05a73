#include <numeric>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"
#include "tests/support/usage.h"

namespace pippin::rdma {
namespace {

using test::FailsWith;

TEST(RemoteMemoryOnFabric, TransfersOfAnySizeAndAtomicsReachEveryCore) {
  const test::MemoryNode node;
  run({.cores = 2}, [&] {
    const auto memory = RemoteMemory::open(node.url());
    const RemoteAddress start = memory.area("test", 200'000).start;
    std::vector<std::uint64_t> written(20'000);
    std::iota(written.begin(), written.end(), 100);
    memory.write(start, std::as_bytes(std::span{written}));

    on_core(1, [&] {
      std::vector<std::uint64_t> read(written.size());
      std::uint64_t before_add = 0;
      std::uint64_t before_swap = 0;
      Verbs verbs{memory};
      verbs.fetch_and_add(memory.area("test", 200'000).start, 5, before_add);
      verbs.compare_and_swap(start + 8, 101, 7, before_swap);
      verbs.read(start, std::as_writable_bytes(std::span{read}));
      verbs.wait();
      EXPECT_EQ(before_add + before_swap, 201U);
      written[0] = 105;
      written[1] = 7;
      EXPECT_EQ(read, written);
    });
  });
}

TEST(RemoteMemories, AnEmbeddedNodeIsCommittedAtOnceOnlyIfAsked) {
  run({.cores = 1}, [] {
    for (const bool prefault : {false, true}) {
      const auto kibibytes = [] {
        return test::thread_status("VmRSS:") + test::thread_status("HugetlbPages:");
      };
      const std::uint64_t before = kibibytes();
      const auto memory =
          RemoteMemory::open("shm://", {.memory = 128 << 20, .fabric = {.prefault = prefault}});
      EXPECT_EQ(kibibytes() > before + (100 << 10), prefault);
    }
  });
}

TEST(RemoteMemories, MistakesAreNamed) {
  run({.cores = 1}, [] {
    const auto memory = RemoteMemory::open("shm://", {.memory = 1 << 20});
    const RemoteAddress start = memory.area("a", 64).start;
    EXPECT_THAT([&] { memory.area("a", 128); }, FailsWith(Errc::kInvalidArgument, "has 64 bytes"));
    EXPECT_THAT([&] { memory.area("b", 1 << 30); }, FailsWith(Errc::kFull, "no room"));
    EXPECT_THAT([&] { memory.area(std::string(60, 'n'), 8); },
                FailsWith(Errc::kInvalidArgument, "59"));
    EXPECT_THAT([&] { memory.read_word({1 << 20}); }, FailsWith(Errc::kInvalidArgument, "region"));
    EXPECT_THAT([&] { memory.fetch_and_add(start + 1, 1); },
                FailsWith(Errc::kInvalidArgument, "aligned"));
    Verbs verbs{memory};
    EXPECT_THAT([&] { spawn([&] { verbs.wait(); }).join(); },
                FailsWith(Errc::kMisuse, "another fiber"));
  });
}

}  // namespace
}  // namespace pippin::rdma
