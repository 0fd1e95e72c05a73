#include <atomic>
#include <cstdlib>
#include <fstream>

#include <gtest/gtest.h>

#include <pippin/pippin.h>

#include "tests/support/process.h"
#include "tests/support/stepper.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/usage.h"

namespace {
std::atomic<std::uint64_t> allocations = 0;
}

#if !defined(PIPPIN_ASAN) && !defined(PIPPIN_TSAN)
// NOLINTBEGIN(*-no-malloc)
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  ++allocations;
  return std::aligned_alloc(static_cast<std::size_t>(alignment), size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
// NOLINTEND(*-no-malloc)
#endif

namespace pippin {
namespace {

class SteadyState : public testing::Test {
  void SetUp() override {
    if (test::kSanitized) GTEST_SKIP() << "a sanitizer has its own allocator and system calls";
  }
};

TEST_F(SteadyState, OperationsAndSpawnsDoNotAllocate) {
  test::Stepper{1, 0}.run([] {
    const auto store = kv::Store::open("shm://", {.memory = 256 * 1024 * 1024});
    const std::string value(1'000, 'v');
    std::string copy;
    const auto client = [&] {
      for (int i = 0; i < 500; ++i) {
        const std::string key = std::to_string(i);
        store.put(key, value);
        store.get(key, copy);
        store.modify(key, [](std::optional<std::string_view> old, std::string& next) {
          next = old.value_or("");
          return true;
        });
        store.erase(key);
      }
    };
    const auto allocations_of_a_round = [&] {
      const std::uint64_t before = allocations;
      FiberGroup clients;
      for (int i = 0; i < 100; ++i) clients.spawn(client);
      clients.join();
      return allocations - before;
    };
    EXPECT_GT(allocations_of_a_round(), 0U);
    allocations_of_a_round();                  // The first records are only now reused.
    EXPECT_LT(allocations_of_a_round(), 20U);  // Of 200,000 operations: a list may still double.
  });
}

TEST_F(SteadyState, CallsWithListsOfStructsDoNotAllocate) {
  using Rows = rpc::List<std::pair<std::string_view, std::string_view>>;
  const rpc::Method<Rows, Rows> echo{"echo"};
  run({.cores = 1}, [&] {
    const auto server = rpc::Server::listen(
        "tcp://0", rpc::Handlers{}.on(echo, [](const Rows& rows) { return rows; }));
    const auto client = rpc::Client::connect(server.url());
    const std::string large(10'000, 'v');
    const std::vector<std::pair<std::string_view, std::string_view>> rows{{"a", "b"}, {"c", large}};
    const auto allocations_of_a_round = [&] {
      const std::uint64_t before = allocations;
      FiberGroup callers;
      for (int i = 0; i < 20; ++i) {
        callers.spawn([&] {
          for (int round = 0; round < 500; ++round) client.call(echo, rows);
        });
      }
      callers.join();
      return allocations - before;
    };
    EXPECT_GT(allocations_of_a_round(), 0U);
    EXPECT_LT(allocations_of_a_round(), 50U);  // Of 10,000 calls: a pool may still grow.
  });
}

TEST_F(SteadyState, AMillionMoreOperationsMakeNextToNoMoreSystemCalls) {
  const auto system_calls = [](const std::string& operations) {
    const test::TemporaryFolder folder;
    const std::string log = folder.path() / "log";
    const test::Outcome outcome = test::Process{
        {"strace", "-f", "-o", log, test::build_path("pippin"), "ycsb", "-P",
         test::source_path("workloads/a.properties"), "-p", "recordcount=10000", "-p",
         "operationcount=" + operations, "-threads", "64", "--cores",
         "1"}}.wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::ifstream lines{log};
    return std::count(std::istreambuf_iterator{lines}, {}, '\n');
  };
  const auto few = system_calls("100000");
  EXPECT_GT(few, 50);
  EXPECT_LT(system_calls("1100000") - few, 200);
}

}  // namespace
}  // namespace pippin
