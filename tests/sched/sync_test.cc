#include <shared_mutex>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/support/expect_error.h"
#include "tests/support/fibers.h"

namespace pippin {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::on_one_core;
using testing::ElementsAre;

TEST(Mutexes, ExcludeAndServeInOrder) {
  on_one_core([] {
    Mutex mutex;
    std::string trace;
    FiberGroup group;
    for (const char name : {'a', 'b', 'c'}) {
      group.spawn([&, name] {
        for (int i = 0; i < 2; ++i) {
          const std::scoped_lock lock{mutex};
          trace += name;
          sleep_for(1ms);
          trace += name;
        }
      });
    }
    group.join();
    EXPECT_EQ(trace, "aabbccaabbcc");
  });
}

TEST(Mutexes, TwoAreTakenInEitherOrderByScopedLock) {
  simulate({.seeds = 30}, [] {
    std::array<Mutex, 2> mutexes;
    int turns = 0;
    FiberGroup group;
    for (std::size_t first = 0; first < 2; ++first) {
      group.spawn([&, first] {
        for (int i = 0; i < 10; ++i, ++turns) {
          const std::scoped_lock both{mutexes[first], mutexes[1 - first]};
          yield();
        }
      });
    }
    group.join();
    EXPECT_EQ(turns, 20);
  });
}

TEST(Mutexes, AWaiterThatTimesOutOrIsCancelledLeavesTheLine) {
  on_one_core([] {
    Mutex mutex;
    mutex.lock();
    Fiber timed = spawn([&] { return std::unique_lock{mutex, 5ms}.owns_lock(); });
    Fiber cancelled = spawn([&] { mutex.lock(); });
    Fiber patient = spawn([&] { return std::unique_lock{mutex, 1h}.owns_lock(); });
    EXPECT_FALSE(timed.join());
    cancelled.cancel();
    cancelled.join();
    mutex.unlock();
    EXPECT_TRUE(patient.join());
  });
}

TEST(Mutexes, AFiberThatIsHandedOneAndCancelledAtOnceStillPassesItOn) {
  on_one_core([] {
    Mutex mutex;
    mutex.lock();
    Fiber heir = spawn([&] { const std::scoped_lock lock{mutex}; });
    yield();
    mutex.unlock();
    heir.cancel();
    heir.join();
    EXPECT_TRUE(mutex.try_lock());
    mutex.unlock();
  });
}

TEST(SharedMutexes, ReadersShareButDoNotPassAWriter) {
  on_one_core([] {
    SharedMutex mutex;
    std::string trace;
    FiberGroup group;
    for (const char name : {'a', 'b', 'W', 'c', 'd'}) {
      group.spawn([&, name] {
        name == 'W' ? mutex.lock() : mutex.lock_shared();
        trace += name;
        sleep_for(1ms);
        trace += '.';
        name == 'W' ? mutex.unlock() : mutex.unlock_shared();
      });
    }
    group.join();
    EXPECT_EQ(trace, "ab..W.cd..");
  });
}

TEST(SharedMutexes, AWriterThatGivesUpLetsTheReadersBehindItIn) {
  on_one_core([] {
    SharedMutex mutex;
    const std::shared_lock first{mutex};
    Fiber writer = spawn([&] { return mutex.try_lock_for(1ms); });
    Fiber reader = spawn([&] { return std::shared_lock{mutex, 1h}.owns_lock(); });
    EXPECT_FALSE(writer.join());
    EXPECT_TRUE(reader.wait_for(1s));
    EXPECT_TRUE(reader.join());
  });
}

TEST(ConditionVariables, WakeOneOrAllAndTimeOut) {
  on_one_core([] {
    Mutex mutex;
    ConditionVariable changed;
    int tickets = 0;
    int served = 0;
    FiberGroup group;
    for (int i = 0; i < 3; ++i) {
      group.spawn([&] {
        std::unique_lock lock{mutex};
        changed.wait(lock, [&] { return tickets > 0; });
        --tickets;
        ++served;
      });
    }
    std::unique_lock lock{mutex};
    EXPECT_EQ(changed.wait_for(lock, 1ms), std::cv_status::timeout);
    tickets = 3;
    changed.notify_one();
    EXPECT_FALSE(changed.wait_for(lock, 1ms, [&] { return served == 3; }));
    EXPECT_EQ(served, 1);
    changed.notify_all();
    lock.unlock();
    group.join();
    EXPECT_EQ(served, 3);
  });
}

TEST(ConditionVariables, AFiberThatIsUnwoundHoldsItsLockAgain) {
  on_one_core([] {
    Mutex mutex;
    ConditionVariable never;
    Fiber waiter = spawn([&] {
      std::unique_lock lock{mutex};
      never.wait(lock);
    });
    yield();
    mutex.lock();
    waiter.cancel();
    EXPECT_FALSE(waiter.wait_for(1ms));
    mutex.unlock();
    waiter.join();
  });
}

TEST(Semaphores, BoundHowManyAreInsideAndServeInOrder) {
  on_one_core([] {
    Semaphore seats{2};
    int inside = 0;
    int most = 0;
    std::vector<int> order;
    FiberGroup group;
    for (int i = 0; i < 5; ++i) {
      group.spawn([&, i] {
        const std::scoped_lock seat{seats};
        order.push_back(i);
        most = std::max(most, ++inside);
        sleep_for(1s);
        --inside;
      });
    }
    yield();
    EXPECT_FALSE(seats.try_acquire_for(1ms));
    group.join();
    EXPECT_EQ(most, 2);
    EXPECT_THAT(order, ElementsAre(0, 1, 2, 3, 4));
  });
}

TEST(LatchesAndEvents, ReleaseEveryWaiter) {
  on_one_core([] {
    Latch arrived{3};
    Event go;
    int gone = 0;
    FiberGroup group;
    for (int i = 0; i < 3; ++i) {
      group.spawn([&] {
        arrived.arrive_and_wait();
        go.wait();
        ++gone;
      });
    }
    EXPECT_TRUE(arrived.wait_for(1s));
    EXPECT_FALSE(go.wait_until(std::chrono::system_clock::now() + 1ms));
    go.set();
    go.reset();
    group.join();
    EXPECT_EQ(gone, 3);
    EXPECT_FALSE(go.is_set());
  });
}

TEST(WaitingMisuse, IsNamed) {
  Mutex mutex;
  EXPECT_THAT([&] { mutex.lock(); }, FailsWith(Errc::kMisuse, "a Mutex was used outside"));
  test::Stepper{2, 0}.run([&] {
    EXPECT_THAT([&] { mutex.unlock(); }, FailsWith(Errc::kMisuse, "does not hold"));
    const std::scoped_lock lock{mutex};
    EXPECT_THAT([&] { mutex.lock(); }, FailsWith(Errc::kMisuse, "holds already"));
    EXPECT_THAT([&] { on_core(1, [&] { mutex.lock(); }); },
                FailsWith(Errc::kMisuse, "a Mutex of core 0 was used from another core"));
    EXPECT_THAT([] { Latch{1}.count_down(2); }, FailsWith(Errc::kMisuse, "counted down by 2"));
    EXPECT_THAT([] { Semaphore{-1}; }, FailsWith(Errc::kInvalidArgument, "-1"));
    EXPECT_THAT([] { Channel<int>{0}; }, FailsWith(Errc::kInvalidArgument, "capacity"));
  });
  on_one_core([&] { const std::scoped_lock in_a_later_runtime{mutex}; });
}

TEST(WaitingMisuse, DestroyingWhatAFiberWaitsForIsNamed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    Event event;
    spawn([&] { event.wait(); });
    yield();
  };
  EXPECT_DEATH(on_one_core(program), "destroyed while a fiber waited");
}

}  // namespace
}  // namespace pippin
