// What every fabric must do. See `test::MemoryNode` for how the fabric is chosen.

#include <sys/wait.h>

#include <csignal>
#include <set>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/support/connect.h"
#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"

namespace pippin::rdma {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::scaled;

class VerbsOnFabric : public testing::Test {
 protected:
  /// Runs `body` on each of `cores` cores, with that core's connection.
  void on_cores(unsigned cores, const Options& options,
                FunctionRef<void(Connection&, RemoteAddress)> body) {
    run({.cores = cores}, [&] {
      on_each_core([&] {
        Connection& connection = test::connect(node_.url(), options);
        body(connection, test::scratch_area(connection));
      });
    });
  }

  void on_one_core(FunctionRef<void(Connection&, RemoteAddress)> body) { on_cores(1, {}, body); }

  test::MemoryNode node_{"8MiB"};
};

void in_fibers(int count, FunctionRef<void()> body) {
  FiberGroup fibers;
  for (int i = 0; i < count; ++i) fibers.spawn(body);
  fibers.join();
}

bool comes_true(FunctionRef<bool()> condition) {
  for (const Time end = Clock::now() + 30s; !condition() && Clock::now() < end;) sleep_for(1ms);
  return condition();
}

TEST_F(VerbsOnFabric, TransfersOfAnyLengthAndAlignmentTouchTheirBytesAndNoOthers) {
  on_one_core([](Connection& connection, RemoteAddress area) {
    constexpr std::size_t kMargin = 32;
    Random random{1};
    std::vector<std::byte> model(2 * kMiB);
    Buffer out{connection.buffers()};
    Buffer in{connection.buffers()};
    for (const std::size_t length :
         {0, 1, 7, 8, 16, 32, 48, 80, 112, 128, 144, 221, 256, 257, 4096, 9001, 1 << 20}) {
      for (const std::size_t offset : {64, 80, 72, 67}) {
        const MutableBytes sent = out.prepare(length);
        for (std::byte& byte : sent) byte = static_cast<std::byte>(random.next());
        std::ranges::copy(sent, &model[offset]);
        const MutableBytes room = in.prepare(length + kMargin);
        std::ranges::fill(room, std::byte{0xAA});

        Batch batch{connection};
        batch.write(area + offset, sent);
        batch.read(area + offset, room.first(length));
        batch.wait();
        ASSERT_TRUE(std::ranges::equal(room.first(length), sent)) << length << " at " << offset;
        ASSERT_EQ(std::ranges::count(room.last(kMargin), std::byte{0xAA}), kMargin);

        const MutableBytes around = in.prepare(offset + length + kMargin);
        read(connection, area, around);
        ASSERT_TRUE(std::ranges::equal(around, std::span{model}.first(around.size())));
      }
    }
  });
}

TEST_F(VerbsOnFabric, AtomicsReturnTheOldWordAndSwapOnlyOnAMatch) {
  on_one_core([](Connection& connection, RemoteAddress word) {
    EXPECT_EQ(compare_and_swap(connection, word, 0, 0x1ff), 0U);
    EXPECT_EQ(compare_and_swap(connection, word, 5, 7), 0x1ffU);
    EXPECT_EQ(fetch_and_add(connection, word, 1), 0x1ffU);
    EXPECT_EQ(read_word(connection, word), 0x200U);
  });
}

TEST_F(VerbsOnFabric, ABatchKeepsTheOrderOfTheContract) {
  on_one_core([](Connection& connection, RemoteAddress word) {
    const std::uint64_t first = 10;
    const std::uint64_t last = 30;
    std::array<std::uint64_t, 3> seen{};
    Batch batch{connection};
    batch.write(word, bytes_of(first));
    batch.compare_and_swap(word, first, 20, seen[0]);
    batch.read(word, mutable_bytes_of(seen[1]));
    batch.fence();
    batch.write(word, bytes_of(last));
    batch.read(word, mutable_bytes_of(seen[2]));
    batch.wait();
    EXPECT_THAT(seen, testing::ElementsAre(10, 20, 30));
  });
}

TEST_F(VerbsOnFabric, AtomicsOfManyCoresLoseNothing) {
  const int rounds = scaled(100);
  std::array<std::vector<std::uint64_t>, 2> displaced;
  on_cores(2, {}, [&](Connection& connection, RemoteAddress area) {
    in_fibers(8, [&] {
      for (int i = 0; i < rounds; ++i) {
        std::uint64_t found = 0;
        const std::uint64_t ticket = 1 + fetch_and_add(connection, area, 1);
        for (std::uint64_t expected = 1; found != expected;) {
          expected = found;
          found = compare_and_swap(connection, area + 8, expected, ticket);
        }
        displaced.at(this_core()).push_back(found);
      }
    });
  });
  on_one_core([&](Connection& connection, RemoteAddress area) {
    std::set<std::uint64_t> all{read_word(connection, area + 8)};
    for (const auto& of_core : displaced) all.insert(of_core.begin(), of_core.end());
    EXPECT_EQ(read_word(connection, area), 16U * rounds);
    EXPECT_EQ(all.size(), 16U * rounds + 1);
  });
}

TEST_F(VerbsOnFabric, AnAlignedWordNeverTears) {
  on_cores(2, {}, [](Connection& connection, RemoteAddress area) {
    std::array<std::uint64_t, 13> words{};
    for (int i = 0; i < scaled(20'000); ++i) {
      Batch batch{connection};
      if (this_core() == 0) {
        words.fill(i % 2 == 0 ? UINT64_MAX : 0);
        batch.write(area + 8, bytes_of(words));
      } else {
        batch.read(area + i % 2 * 8, mutable_bytes_of(words).first(i % 2 == 0 ? 96 : 104));
      }
      batch.wait();
      ASSERT_THAT(words, testing::Each(testing::AnyOf(0U, UINT64_MAX)));
    }
  });
}

TEST_F(VerbsOnFabric, TheVerbsOfManyFibersShareADoorbell) {
  on_cores(1, {.doorbell_batch = 32}, [](Connection& connection, RemoteAddress word) {
    in_fibers(320, [&] { fetch_and_add(connection, word, 1); });
    const Histogram& doorbells = connection.counters().doorbell_sizes;
    EXPECT_EQ(doorbells.sum(), 320U);
    EXPECT_GE(doorbells.max(), 32U);
    EXPECT_LE(doorbells.count(), 32U);
  });
}

TEST_F(VerbsOnFabric, AThousandFibersAndOneLongBatchGetThroughAQueueOfSixteen) {
  on_cores(1, {.queue_depth = 16}, [](Connection& connection, RemoteAddress word) {
    in_fibers(1'000, [&] { fetch_and_add(connection, word, 1); });

    std::vector<std::uint64_t> found(200);
    Batch batch{connection};
    for (std::uint64_t& each : found) batch.fetch_and_add(word, 1, each);
    batch.wait();
    EXPECT_EQ(std::set(found.begin(), found.end()).size(), found.size());
    EXPECT_EQ(read_word(connection, word), 1'200U);
    EXPECT_LE(connection.counters().doorbell_sizes.max(), 16U);
  });
}

TEST_F(VerbsOnFabric, LongTransfersOfManyFibersAreInPlaceWhenEachWakes) {
  on_cores(1, {.doorbell_batch = 8}, [](Connection& connection, RemoteAddress start) {
    constexpr std::size_t kSize = 1'000;
    std::size_t fibers = 0;
    in_fibers(40, [&] {
      const std::size_t own = fibers++;
      Buffer out{connection.buffers()};
      Buffer back{connection.buffers()};
      for (std::size_t round = 1; round <= 10; ++round) {
        const MutableBytes sent = out.prepare(kSize);
        const MutableBytes read = back.prepare(kSize);
        std::ranges::fill(sent, static_cast<std::byte>(own + round));
        Batch batch{connection};
        batch.write(start + own * kSize, sent);
        batch.read(start + own * kSize, read);
        if (own == round) batch.hurry();
        batch.wait();
        ASSERT_EQ(as_text(read), as_text(sent));
      }
    });
  });
}

TEST_F(VerbsOnFabric, ACompletionIsDeliveredWhileAnotherFiberYieldsInALoop) {
  on_one_core([](Connection& connection, RemoteAddress word) {
    std::optional<std::uint64_t> found;
    Fiber reader = spawn([&] { found = read_word(connection, word); });
    while (!found) yield();
    reader.join();
    EXPECT_EQ(found, 0U);
  });
}

TEST_F(VerbsOnFabric, AFiberIsNotUnwoundPastAVerbInFlight) {
  on_one_core([](Connection& connection, RemoteAddress word) {
    fetch_and_add(connection, word, 7);
    std::uint64_t found = 0;
    const auto give_up_early = [&] {
      Batch batch{connection};
      batch.read(word, mutable_bytes_of(found));
      throw std::range_error{"early"};
    };
    EXPECT_THROW(give_up_early(), std::range_error);
    EXPECT_EQ(found, 7U);
  });
}

TEST_F(VerbsOnFabric, AVerbOutsideTheRegionIsRefusedAndTheConnectionLives) {
  on_one_core([](Connection& connection, RemoteAddress word) {
    const std::uint64_t size = connection.membership().region_size;
    for (const std::uint64_t offset : {size - 7, size, UINT64_MAX - 3}) {
      EXPECT_THAT([&] { read_word(connection, {offset}); },
                  FailsWith(Errc::kInvalidArgument, "must lie in the region"));
    }
    EXPECT_THAT([&] { fetch_and_add(connection, word + 4, 1); },
                FailsWith(Errc::kInvalidArgument, "aligned"));
    EXPECT_EQ(read_word(connection, {size - 8}), 0U);
  });
}

TEST_F(VerbsOnFabric, MessagesWakeASleepingCoreAndArriveWhole) {
  constexpr std::size_t kMessages = kMaxMessageSize + 1;  // More than a mailbox holds.
  run({.cores = 2}, [&] {
    Connection& connection = test::connect(node_.url());
    const ClientId own = connection.membership().client;
    ClientId echo;
    on_core(1, [&] {  // It leaves no fiber and no timer behind.
      Connection& other = test::connect(node_.url());
      echo = other.membership().client;
      other.messenger().listen([&other, own](Bytes bytes) { other.messenger().send(own, bytes); });
    });
    std::set<std::size_t> sizes;
    connection.messenger().listen([&](Bytes bytes) {
      EXPECT_EQ(std::ranges::count(bytes, static_cast<std::byte>(bytes.size())), bytes.size());
      EXPECT_TRUE(sizes.insert(bytes.size()).second);
    });
    sleep_for(20ms);
    for (std::size_t size = 0; size < kMessages; ++size) {
      connection.messenger().send(echo, std::vector(size, static_cast<std::byte>(size)));
    }
    EXPECT_TRUE(comes_true([&] { return sizes.size() == kMessages; }));
    connection.messenger().listen(nullptr);
  });
}

TEST_F(VerbsOnFabric, AMessageToOneselfArrivesAndOneToNobodyIsDropped) {
  on_one_core([](Connection& connection, RemoteAddress) {
    Messenger& messenger = connection.messenger();
    std::string heard;
    messenger.listen([&](Bytes message) { heard += as_text(message); });
    messenger.send({300, 9}, bytes_of('a'));
    messenger.send({60'000, 1}, bytes_of('b'));
    messenger.send(connection.membership().client, bytes_of('c'));
    EXPECT_TRUE(comes_true([&] { return !messenger.has_backlog(); }));
    EXPECT_EQ(heard, "c");
  });
}

TEST_F(VerbsOnFabric, ParentAndChildBothWorkAfterAFork) {
  on_one_core([](Connection& connection, RemoteAddress area) {
    Buffer buffer{connection.buffers()};
    const MutableBytes bytes = buffer.prepare(64 * kKiB);
    std::ranges::fill(bytes, std::byte{1});
    const pid_t child = ::fork();
    if (child == 0) {
      ::usleep(100'000);
      ::_exit(7);
    }
    std::ranges::fill(bytes, std::byte{2});  // Would move the parent to a copy of the pages.
    read(connection, area, bytes);
    EXPECT_EQ(std::ranges::count(bytes, std::byte{0}), bytes.size());
    int status = 0;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), 7);
    EXPECT_EQ(WEXITSTATUS(std::system("exit 3")), 3);  // NOLINT(concurrency-mt-unsafe)
    EXPECT_EQ(read_word(connection, area), 0U);
  });
}

TEST_F(VerbsOnFabric, EveryWaiterFailsWhenTheNodeStopsWithReadsInFlight) {
  on_cores(1, {.queue_depth = 16}, [&](Connection& connection, RemoteAddress word) {
    int reads = 0;
    int failures = 0;
    in_fibers(100, [&] {
      const auto read_for_ever = [&] {
        for (;; read_word(connection, word)) {
          if (++reads == 500) node_.process().signal(SIGTERM);
        }
      };
      EXPECT_THAT(read_for_ever, FailsWith(Errc::kConnectionLost, node_.url()));
      ++failures;
    });
    EXPECT_EQ(failures, 100);
  });
  EXPECT_EQ(node_.process().wait().status, 0);
}

}  // namespace
}  // namespace pippin::rdma
