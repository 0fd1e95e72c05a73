#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "base/random.h"
#include "runtime/core.h"
#include "runtime/metrics.h"
#include "tests/support/expect_error.h"
#include "tests/support/process.h"
#include "tests/support/temporary_folder.h"

namespace pippin::net {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

class Sockets : public testing::TestWithParam<Io> {
 protected:
  void SetUp() override {
    if (GetParam() == Io::kUring && runtime::probe_uring() != 0) {
      GTEST_SKIP() << "this machine refuses io_uring";
    }
  }

  static void on_cores(unsigned cores, FunctionRef<void()> main) {
    run({.cores = cores, .io = GetParam()}, main);
  }
};

INSTANTIATE_TEST_SUITE_P(On, Sockets, testing::Values(Io::kUring, Io::kEpoll),
                         [](const auto& each) {
                           return each.param == Io::kUring ? "Uring" : "Epoll";
                         });

struct Pair {
  explicit Pair(std::string_view where = "0") : listener{Listener::bind(where)} {}

  Listener listener;
  Stream client = Stream::connect(listener.address().to_string());
  Stream server = listener.accept();
};

std::string read_to_the_end(Stream& stream) {
  std::string all;
  std::array<char, 5000> piece;
  while (const std::size_t size = stream.read_some(piece)) all.append(piece.data(), size);
  return all;
}

std::string noise(std::size_t size) {
  Random random{size};
  std::string text(size, ' ');
  for (char& letter : text) letter = static_cast<char>(random.next());
  return text;
}

bool has_ipv6() { return test::contents_of("/proc/net/if_inet6").find(" lo") != std::string::npos; }

TEST_P(Sockets, CarryMoreThanTheKernelBuffersOnEveryKindOfAddress) {
  const test::TemporaryFolder folder;
  const std::string path = folder.path() / "socket";
  const std::string text = noise(3'000'000);
  on_cores(1, [&] {
    for (const std::string& where : {std::string{"127.0.0.1:0"}, "unix:" + path, "unix:@" + path,
                                     std::string{has_ipv6() ? "[::1]:0" : "0"}}) {
      Pair pair{where};
      Fiber reader = spawn([&] { return read_to_the_end(pair.server); });
      pair.client.write(text.substr(0, 1'000'000));
      std::vector<std::string_view> pieces{""};
      for (std::size_t at = 1'000'000; at < text.size(); at += 20'000) {
        pieces.push_back(std::string_view{text}.substr(at, 20'000));
      }
      pair.client.write_pieces(pieces);
      pair.client.shut_down_writing();
      EXPECT_TRUE(reader.join() == text) << where;
      EXPECT_EQ(pair.client.peer_address(), pair.listener.address());
    }
  });
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_P(Sockets, ReadsThatTimeOutOrAreCancelledLoseNothing) {
  const std::string text = noise(300);
  on_cores(1, [&] {
    Pair pair;
    std::array<char, 7> piece;
    EXPECT_THAT([&] { pair.server.read_some(piece, 2ms); }, FailsWith(Errc::kTimedOut, "in time"));
    EXPECT_THAT([&] { pair.listener.accept(1ms); }, FailsWith(Errc::kTimedOut, "accept"));
    Fiber writer = spawn([&] {
      for (const char letter : text) {
        sleep_for(Duration{random_word() % 60'000});
        pair.client.write({&letter, 1});
      }
      pair.client.shut_down_writing();
    });
    std::string all;
    for (std::optional<std::size_t> size; size != 0U; all.append(piece.data(), size.value_or(0))) {
      size = with_timeout(40us, [&] { return pair.server.read_some(piece); });
    }
    writer.join();
    EXPECT_EQ(all, text);
  });
}

TEST_P(Sockets, AWriteToAPeerThatDoesNotReadTimesOutAndOneThatHasGoneFails) {
  on_cores(1, [] {
    Pair pair;
    const std::vector<std::byte> much(30'000'000);
    EXPECT_THAT([&] { pair.client.write(much, 20ms); }, FailsWith(Errc::kTimedOut, "write"));
    { const Stream closed = std::move(pair.server); }
    EXPECT_THAT([&] { pair.client.write(much); }, FailsWith(Errc::kConnectionLost, "write"));
    EXPECT_THAT([&] { pair.server.write("x"); }, FailsWith(Errc::kMisuse, "moved from"));
  });
}

TEST_P(Sockets, AnExactReadTellsACleanEndFromACutMessage) {
  on_cores(1, [] {
    Pair pair;
    pair.client.write("abcde");
    pair.client.shut_down_writing();
    std::string three(3, ' ');
    EXPECT_TRUE(pair.server.read(three));
    EXPECT_THAT([&] { (void)pair.server.read(three); }, FailsWith(Errc::kConnectionLost, "mid-"));
    EXPECT_FALSE(pair.server.read(three));
  });
}

TEST_P(Sockets, WritersTakeWholeTurnsAndShuttingDownWakesAReader) {
  on_cores(1, [] {
    Pair pair;
    Fiber reader = spawn([&] { return read_to_the_end(pair.server); });
    Fiber own_reader = spawn([&] { return read_to_the_end(pair.client); });
    FiberGroup writers;
    for (const char letter : {'a', 'b'}) {
      writers.spawn([&, letter] { pair.client.write(std::string(5'000'000, letter)); });
    }
    writers.join();
    pair.client.shut_down();
    EXPECT_EQ(own_reader.join(), "");
    EXPECT_EQ(reader.join().find('b'), 5'000'000U);
  });
}

TEST_P(Sockets, ManyConnectionsAreServedOnTheCoreThatFirstUsesThem) {
  static constexpr int kConnections = 150;
  on_cores(2, [] {
    Listener listener = Listener::bind("localhost:0");
    const std::string name = "localhost:" + std::to_string(listener.address().port());
    int answered = 0;
    FiberGroup group;
    for (int i = 0; i < kConnections; ++i) {
      group.spawn([&] {
        Stream stream = Stream::connect(name);
        const std::string answer = on_core(1, [&] { return read_to_the_end(stream); });
        answered += answer == "1" ? 1 : 0;
      });
      group.spawn([&] {
        Stream stream = listener.accept();
        on_core(1, [&] { stream.write(std::to_string(this_core())); });
        EXPECT_THAT([&] { stream.write("x"); }, FailsWith(Errc::kMisuse, "a socket of core 1"));
      });
    }
    group.join();
    EXPECT_EQ(answered, kConnections);
  });
}

TEST_P(Sockets, WakeACoreAtAnyPointOfFallingAsleep) {
  on_cores(1, [] {
    Pair pair;
    const std::jthread writer{[fd = pair.client.native_handle()] {
      for (int i = 0; i < 300; ++i) {
        std::this_thread::sleep_for(1us * i);
        ::send(fd, "x", 1, 0);
      }
    }};
    std::string all(300, ' ');
    const Time start = Clock::now();
    EXPECT_TRUE(pair.server.read(all, 100s));
    EXPECT_LT(Clock::now() - start, 100s);  // A last look at the deadline would find the bytes too.
  });
}

TEST_P(Sockets, DatagramsKeepTheirBoundsAndTheirSender) {
  on_cores(1, [] {
    const char* const where = has_ipv6() ? "[::1]:0" : "0";
    UdpSocket one = UdpSocket::bind(where);
    UdpSocket other = UdpSocket::bind(where);
    std::array<char, 4> buffer;
    EXPECT_THAT([&] { other.receive(buffer, 1ms); }, FailsWith(Errc::kTimedOut, "datagram"));
    for (const std::string_view text : {"", "too long"}) {
      Fiber received = spawn([&] { return other.receive(buffer); });
      yield();
      one.send(text, other.address());
      const Datagram datagram = received.join();
      EXPECT_EQ(std::string_view(buffer.data(), datagram.size), text.substr(0, 4));
      EXPECT_EQ(datagram.truncated, !text.empty());
      EXPECT_EQ(datagram.from, one.address());
    }
    EXPECT_THAT([&] { one.send(std::string(70'000, 'x'), other.address()); },
                FailsWith(Errc::kInvalidArgument, "70000 bytes"));
  });
}

TEST_P(Sockets, FilesAreWrittenSyncedAndReadAtOffsets) {
  const test::TemporaryFolder folder;
  const std::string path = folder.write("data", "old contents");
  const std::string text = noise(400'000);
  on_cores(2, [&] {
    const File file = File::open(path, File::Mode::kReplace);
    on_each_core([&] {
      const std::size_t at = std::size_t{this_core()} * 200'000;
      file.write(at, std::string_view{text}.substr(at, 200'000));
    });
    file.sync();
    const File again = File::open(path);
    std::string end(100, ' ');
    EXPECT_EQ(again.size(), text.size());
    EXPECT_EQ(again.read(text.size() - 10, end), 10U);
    EXPECT_EQ(end.substr(0, 10), text.substr(text.size() - 10));
    EXPECT_THAT([&] { again.write(0, "x"); }, FailsWith(Errc::kMisuse, "only for reading"));
    EXPECT_THAT([&] { File::open(path + "?"); }, FailsWith(Errc::kNotFound, "data?"));
    EXPECT_THAT([&] { File::open(folder.path()); }, FailsWith(Errc::kInvalidArgument, "regular"));
  });
  EXPECT_TRUE(test::contents_of(path) == text);
}

TEST_P(Sockets, FailuresToBindAndConnectNameTheAddress) {
  const test::TemporaryFolder folder;
  const std::string file = folder.write("precious", "kept");
  on_cores(1, [&] {
    std::optional<Listener> listener = Listener::bind("0");
    const std::string where = listener->address().to_string();
    EXPECT_THAT([&] { Listener::bind(where); }, FailsWith(Errc::kUnavailable, "already in use"));
    ::shutdown(listener->native_handle(), SHUT_RD);
    EXPECT_THAT([&] { Stream::connect(where); }, FailsWith(Errc::kUnavailable, where));
    EXPECT_THAT([] { Stream::connect("no port"); }, FailsWith(Errc::kInvalidArgument, "no port"));
    EXPECT_THAT([&] { Listener::bind("unix:" + file); }, FailsWith(Errc::kUnavailable, "in use"));

    const std::string socket = "unix:" + file + ".socket";
    listener = Listener::bind(socket);
    EXPECT_THAT([&] { Listener::bind(socket); }, FailsWith(Errc::kUnavailable, "in use"));
    std::filesystem::create_hard_link(file + ".socket", file + ".dead");
    listener.reset();
    Listener::bind("unix:" + file + ".dead");
  });
  EXPECT_EQ(test::contents_of(file), "kept");
}

TEST_P(Sockets, RunningOutOfDescriptorsIsNamedAndPasses) {
  on_cores(1, [] {
    sleep_for(1ms);
    Listener listener = Listener::bind("0");
    const Stream waiting = Stream::connect(listener.address());
    rlimit usual{};
    ::getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit low{static_cast<rlim_t>(waiting.native_handle() + 1), usual.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &low);
    Fiber accepted = spawn([&] { return listener.accept(); });
    const bool accepted_early = accepted.wait_for(30ms);
    ::setrlimit(RLIMIT_NOFILE, &usual);
    EXPECT_FALSE(accepted_early);
    EXPECT_EQ(accepted.join().peer_address(), waiting.local_address());
    EXPECT_THAT(runtime::io_failure(EMFILE), testing::HasSubstr("ulimit"));
  });
}

double metric(const std::string& name) {
  return runtime::Core::here().collect_metrics().families().at(name).series.begin()->second.value;
}

TEST(Uring, SubmitsTheRequestsOfATurnWithOneSystemCall) {
  if (runtime::probe_uring() != 0) GTEST_SKIP() << "this machine refuses io_uring";
  run({.cores = 1, .io = Io::kUring}, [] {
    Listener listener = Listener::bind("unix:@pippin-test/" + std::to_string(::getpid()));
    std::vector<Stream> streams;
    while (streams.size() < 200) streams.push_back(Stream::connect(listener.address()));
    FiberGroup group;
    for (Stream& stream : streams) group.spawn([&] { stream.write("x"); });
    group.join();
    EXPECT_EQ(metric("pippin_io_requests_total"), 200);
    EXPECT_LE(metric("pippin_io_system_calls_total"), 10);
  });
}

/// As Docker's default profile does.
void refuse_uring(unsigned error) {
  std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{rules.size(), rules.data()};
  ASSERT_EQ(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

TEST(Uring, GivesWayToEpollWhereItIsRefused) {
  std::thread{[] {
    refuse_uring(EPERM);  // For this thread, and those that it starts.
    run({.cores = 1}, [] {
      Pair pair;
      EXPECT_EQ(runtime::Core::here().reactor().name(), "epoll");
    });
    EXPECT_THAT([] { run({.cores = 1, .io = Io::kUring}, [] { Pair{}; }); },
                FailsWith(Errc::kUnavailable, "io_uring was asked for"));
  }}.join();
}

TEST(Uring, CoresThatLackLockedMemoryForItSaySoOnce) {
  testing::internal::CaptureStderr();
  std::thread{[] {
    refuse_uring(ENOMEM);  // Only some kernels count a ring against the limit.
    run({.cores = 2}, [] { on_each_core([] { Pair{}; }); });
  }}.join();
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "pippin: a core uses epoll, since the locked-memory limit leaves no room for io_uring; "
            "raise ulimit -l by 128 KiB for each core\n");
}

TEST(Addresses, ReadBackAsTheyAreWrittenOrAreRefused) {
  Random random{1};
  // None of these texts names a host that would be looked up.
  const std::array starts{"unix:", " UNIX:", "[::1]:", "127.0.0.1:", ""};
  const std::array<std::string_view, 7> parts{"@", "/tmp/", "a", " ", "7", "99", {"\0", 1}};
  int accepted = 0;
  for (int i = 0; i < 2'000; ++i) {
    std::string text = starts[random.below(starts.size())];
    for (auto count = random.below(4); count != 0; --count)
      text += parts[random.below(parts.size())];
    try {
      const Address address = Address::resolve(text).front();
      EXPECT_EQ(Address::resolve(address.to_string()).front(), address) << text;
      ++accepted;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Errc::kInvalidArgument) << text;
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace pippin::net
