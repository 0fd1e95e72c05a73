// What the child of a fork may do with its parent's objects, and with a runtime of its own.

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "base/text.h"
#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/usage.h"

namespace pippin {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

/// Forks a child that exits with 0 if `body` meets its expectations, and is killed if it hangs.
pid_t start_child(FunctionRef<void()> body) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child != 0) return child;
  ::alarm(60);
  EXPECT_NO_THROW(body());
  std::fflush(nullptr);
  ::_exit(testing::Test::HasFailure() ? 1 : 0);
}

/// Its exit status, or 128 plus the signal that killed it.
int outcome_of(pid_t child) {
  int status = 0;
  ::waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int in_child(FunctionRef<void()> body) { return outcome_of(start_child(body)); }

auto is_misuse() { return FailsWith(Errc::kMisuse, ""); }
auto is_refused_after_fork() { return FailsWith(Errc::kMisuse, "fork"); }

/// Uses cores, threads, sockets, a store and signals.
void run_a_whole_runtime(const std::string& store_url = "shm://") {
  const auto program = [&] {
    const auto store = kv::Store::open(store_url);
    on_each_core([&] { store.put("child", "1"); });
    EXPECT_EQ(store.get("child"), "1");
    EXPECT_EQ(run_blocking([] { return 7; }), 7);

    auto listener = net::Listener::bind("127.0.0.1:0");
    auto accepted = spawn([&] { return listener.accept(); });
    const auto stream = net::Stream::connect(listener.address().to_string());
    accepted.join();

    Signals signals{SIGUSR1};
    ::kill(::getpid(), SIGUSR1);
    EXPECT_EQ(signals.wait(), SIGUSR1);
    ::kill(::getpid(), SIGTERM);
    sleep_for(1h);
  };
  EXPECT_THAT([&] { run({.cores = 2, .stop_on_signal = true}, program); },
              FailsWith(Errc::kInterrupted, "SIGTERM"));
}

TEST(Fork, TheParentsRuntimeThrowsInTheChildAndGoesOnInTheParent) {
  SharedChannel<int> channel{1};
  Promise<int> promise;
  std::optional<EmbeddedRuntime> runtime{std::in_place, Options{.cores = 2}};
  Signals signals{SIGUSR1};
  Future<int> pending = runtime->submit(0, [&] { return channel.receive().value(); });
  runtime->submit(0, [] {}).get();

  const auto child = [&] {
    EXPECT_THAT([&] { runtime->submit(0, [] {}).get(); }, is_refused_after_fork());
    EXPECT_THAT([&] { runtime->stop(); }, is_refused_after_fork());
    EXPECT_THAT([&] { pending.get(); }, is_refused_after_fork());
    EXPECT_THAT([&] { wait_any(pending); }, is_refused_after_fork());
    EXPECT_THAT([&] { promise.set_value(1); }, is_refused_after_fork());
    EXPECT_THAT([&] { channel.send(1); }, is_refused_after_fork());
    EXPECT_THAT([&] { signals.wait(); }, is_refused_after_fork());
    run_a_whole_runtime();
    runtime.reset();
    std::destroy_at(&channel);  // A fiber of the parent waits for it.
    std::destroy_at(&signals);
  };
  EXPECT_EQ(in_child(child), 0);
  channel.send(5);
  EXPECT_EQ(pending.get(), 5);
  ::kill(::getpid(), SIGUSR1);
  EXPECT_EQ(signals.wait(), SIGUSR1);
}

const rpc::Method<int, int> kEcho{"echo"};

/// One of each handle that belongs to a runtime.
struct Handles {
  Handles(const std::string& node, const std::filesystem::path& folder)
      : store{kv::Store::open(node)},
        locks{kv::Locks::open(node)},
        listener{net::Listener::bind("unix:" + (folder / "socket").string())},
        files{fs::FileSystem::open(folder / "files", {.size = std::uint64_t{64} << 20})} {
    waiters.spawn([this] { listener.accept(); });
    waiters.spawn([this] { event.wait(); });
    failed.spawn([] { throw std::runtime_error{"not yet joined"}; });
    use();
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    if (process != ::getpid()) return;
    waiters.cancel();
    EXPECT_THROW(failed.join(), std::runtime_error);
  }

  void use() {
    store.put("key", "value");
    EXPECT_TRUE(lease.is_valid());
    EXPECT_EQ(*client.call(kEcho, 3), 3);
    file.write(0, "text");
    file.sync();
    const std::scoped_lock lock{mutex};
  }

  void expect_refusals() {
    EXPECT_THAT([&] { store.get("key"); }, is_refused_after_fork());
    EXPECT_THAT([&] { std::ignore = locks.try_lock("other"); }, is_misuse());
    EXPECT_THAT([&] { lease.unlock(); }, is_refused_after_fork());
    EXPECT_THAT([&] { client.call(kEcho, 1); }, is_misuse());
    EXPECT_THAT([&] { server.stop(1s); }, is_refused_after_fork());
    EXPECT_THAT([&] { listener.accept(); }, is_refused_after_fork());
    EXPECT_THAT([&] { udp.send("x"); }, is_misuse());
    EXPECT_THAT([&] { file.write(0, "x"); }, is_refused_after_fork());
    EXPECT_THAT([&] { files.sync(); }, is_refused_after_fork());
    EXPECT_THAT([&] { sharded.local(); }, is_refused_after_fork());
    EXPECT_THAT([&] { mutex.lock(); }, is_refused_after_fork());
    EXPECT_THAT([&] { event.wait(); }, is_refused_after_fork());
    EXPECT_THAT([&] { fiber.join(); }, is_refused_after_fork());
    EXPECT_THAT([&] { waiters.join(); }, is_misuse());
  }

  pid_t process = ::getpid();
  kv::Store store;
  kv::Locks locks;
  kv::Lease lease = locks.lock("name");
  rpc::Server server = rpc::Server::listen(
      "tcp://127.0.0.1:0", rpc::Handlers{}.on(kEcho, [](int number) { return number; }));
  rpc::Client client = rpc::Client::connect(server.url());
  net::Listener listener;
  net::UdpSocket udp = net::UdpSocket::bind("127.0.0.1:0");
  fs::FileSystem files;
  fs::File file = files.open_file("/file", O_RDWR | O_CREAT);
  Sharded<int> sharded{0};
  Mutex mutex;
  Event event;
  Fiber<> fiber = spawn([] { sleep_for(1h); });
  FiberGroup waiters;
  FiberGroup failed;
};

TEST(ForkOnFabric, TheParentsHandlesThrowInTheChildAndDestroyingThemHarmsNothing) {
  const test::MemoryNode node{"128MiB"};
  const test::TemporaryFolder folder;
  run({.cores = 2}, [&] {
    std::optional<Handles> handles{std::in_place, node.url(), folder.path()};
    const auto outside_a_runtime = [&] {
      handles->expect_refusals();
      handles.reset();
    };
    const auto in_a_new_runtime = [&] {
      run({.cores = 1}, outside_a_runtime);
      run_a_whole_runtime(node.url());
    };
    const auto expect_success = [](pid_t child) {
      EXPECT_EQ(run_blocking([&] { return outcome_of(child); }), 0);
    };
    expect_success(start_child(outside_a_runtime));
    expect_success(run_blocking([&] { return start_child(in_a_new_runtime); }));
    handles->use();
    EXPECT_EQ(handles->store.get("child"), "1");
    EXPECT_TRUE(std::filesystem::exists(folder.path() / "socket"));
  });
}

TEST(Fork, TheChildOfAFiberIsAThreadThatRunsNoneOfTheParentsFibers) {
  const unsigned cores = available_cores();
  run({.cores = 1}, [&] {
    bool has_run = false;
    auto other = spawn([&] { has_run = true; });
    const Shield shield;
    const auto child = [&] {
      EXPECT_THAT([] { yield(); }, is_refused_after_fork());
      EXPECT_EQ(available_cores(), cores);
      run_a_whole_runtime();
      EXPECT_THAT([] { run({.cores = 1}, [] { Event{}.wait(); }); },
                  FailsWith(Errc::kMisuse, "deadlock"));
      EXPECT_FALSE(has_run);
    };
    EXPECT_EQ(in_child(child), 0);
    other.join();
  });
}

TEST(ForkDeathTest, AChildThatReturnsFromItsFiberIsStoppedWithAMessage) {
  const auto program = [] {
    run({.cores = 1}, [] {
      if (const pid_t child = ::fork()) ::_exit(outcome_of(child) == 128 + SIGABRT ? 7 : 1);
    });
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(7), "end the child with _exit or exec");
}

TEST(Fork, ASignalThatTheParentCatchesKillsAChildFromItsFirstMoment) {
  const EmbeddedRuntime runtime{{.cores = 1, .stop_on_signal = true}};
  for (int i = 0; i < 50; ++i) {
    const pid_t child = start_child([] { ::pause(); });
    ::kill(child, SIGTERM);
    ASSERT_EQ(outcome_of(child), 128 + SIGTERM);
  }
}

// Each run is a new process, whose first runtime, store and connection the fork falls among.
TEST(Fork, AChildWorksAtWhateverMomentOfItsParentsStartItIsForked) {
  if (test::kSanitized) GTEST_SKIP() << "a sanitizer may deadlock in the child of a busy process";
  const test::TemporaryFolder folder;
  const test::MemoryNode node{
      "64MiB",
      {"--listen", "tcp://127.0.0.1:0", "--tls", "--secret-file", folder.write("secret", "fork")}};
  for (int microseconds = 0; microseconds < 10'000; microseconds += 125) {
    test::Process program{
        {test::build_path("tests/apps/early_fork"), node.url(), std::to_string(microseconds)},
        {"PIPPIN_SECRET=fork"}};
    ASSERT_EQ(program.wait().status, 0) << microseconds;
  }
}

// The compiler initializes one under a lock, and the race with a fork is too rare to provoke.
TEST(Fork, FindsNoStaticVariableOfAFunctionThatIsNotMadeByOnce) {
  const auto symbols =
      test::Process{{"nm", "--demangle", "--format=sysv", test::build_path("libpippin.a")}}.wait();
  ASSERT_THAT(symbols.out, testing::HasSubstr("guard variable for pippin::once<"));
  for (const std::string_view line : split(symbols.out, '\n')) {
    const auto has = [line](std::string_view text) { return line.find(text) != std::string::npos; };
    if (!line.starts_with("guard variable for pippin::") || !has(")::") || has("TLS|")) continue;
    EXPECT_TRUE(has("for pippin::once<")) << line;
  }
}

TEST(Fork, AChildKeepsAllThatItsParentMadeIfNoRuntimeWasRunning) {
  SharedChannel<int> channel{2};
  Promise<int> promise;
  std::optional<net::Listener> listener;
  run({.cores = 1}, [&] {
    channel.send(1);
    listener.emplace(net::Listener::bind("127.0.0.1:0"));
    EXPECT_THAT([&] { listener->accept(1ms); }, FailsWith(Errc::kTimedOut, ""));
  });
  const auto program = [&] {
    promise.set_value(channel.receive().value());
    EXPECT_EQ(promise.get_future().get(), 1);
    const auto stream = net::Stream::connect(listener->address().to_string());
    listener->accept();
  };
  EXPECT_EQ(in_child([&] { run({.cores = 1}, program); }), 0);
}

}  // namespace
}  // namespace pippin
