#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "apps/bench/stage_trial.h"
#include "server/resp/call.h"
#include "tests/apps/serve/protocol_sessions.h"
#include "tests/support/expect_error.h"
#include "tests/support/process.h"

namespace pippin::serve {
namespace {

using namespace std::chrono_literals;
using test::converse;

const Settings kPlainSettings{.max_value = kKiB, .stages = {runtime::Staging{}}};

template <class Session>
void expect_the_same_however_it_is_cut(const std::string& sample) {
  run({.cores = 1, .simulation_seed = 1}, [&] {
    Server server{kPlainSettings, kv::Store::open("sim://", {.memory = 16 * kMiB})};
    const auto replies_to = [&](std::string_view stream, std::size_t piece) {
      server.core_state().keyspace().flush(std::nullopt);
      Session session{server};
      return converse(session, stream, piece);
    };
    const std::string whole = replies_to(sample, SIZE_MAX);
    ASSERT_GT(whole.size(), 200U);
    for (std::size_t piece = 1; piece < sample.size(); piece += 1 + piece / 64)
      ASSERT_EQ(replies_to(sample, piece), whole) << piece;

    Random random{1};
    for (int round = 0; round < 300; ++round) {
      std::string damaged = sample;
      for (std::uint64_t count = 1 + random.below(3); count != 0; --count) {
        damaged.replace(random.below(damaged.size()), random.below(3), random.below(2),
                        "*$\r\n -0129\"\\x\xff"[random.below(15)]);
      }
      ASSERT_EQ(replies_to(damaged, 1 + random.below(9)), replies_to(damaged, SIZE_MAX)) << round;
    }
  });
}

std::string sample_stream(const char* name) {
  return test::contents_of(test::source_path(std::string{"tests/fuzz/samples/"} + name));
}

TEST(ProtocolSessions, RedisRequestsReadTheSameHoweverTheyAreCutOrDamaged) {
  expect_the_same_however_it_is_cut<resp::Session>(sample_stream("resp"));
}

TEST(ProtocolSessions, MemcachedRequestsReadTheSameHoweverTheyAreCutOrDamaged) {
  expect_the_same_however_it_is_cut<memcached::Session>(sample_stream("memcached"));
}

TEST(ProtocolSessions, APatternWithManyStarsTakesNoAges) {
  EXPECT_FALSE(resp::matches("a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b", std::string(1000, 'a')));
}

TEST(ProtocolSessions, APatternThatWouldTakeAgesIsRefused) {
  EXPECT_THROW(resp::matches("*" + std::string(4000, 'a') + 'b', std::string(200'000, 'a')),
               resp::Refusal);
}

TEST(ProtocolSessions, ATransactionIsBoundedByWhatItWritesAndNotByWhatItWalksPast) {
  run({.cores = 1, .simulation_seed = 1}, [] {
    Server server{{.max_request = 100 * kKiB}, kv::Store::open("sim://")};
    resp::Session session{server};
    EXPECT_THAT(converse(session, "MULTI\nSETRANGE a 60000 x\nSETRANGE b 60000 x\nEXEC\nDBSIZE\n"),
                testing::EndsWith("(--max-request)\r\n:0\r\n"));
    EXPECT_THAT(converse(session, "MULTI\nSET e v PXAT 1\nPERSIST e\nEXEC\n"),
                testing::EndsWith("+OK\r\n:0\r\n"));
    for (int key = 0; key <= 10'000; ++key)
      server.store().put(std::to_string(key), std::string(5000, 'v'));
    EXPECT_THAT(converse(session, "MULTI\nDBSIZE\nEXEC\n"), testing::EndsWith(":10001\r\n"));
  });
}

TEST(ProtocolSessions, TheStoredFormatIsAsDocumented) {
  using namespace std::string_literals;
  run({.cores = 1, .simulation_seed = 1}, [] {
    const auto store = kv::Store::open("sim://");
    Server server{kPlainSettings, store};
    resp::Session redis{server};
    memcached::Session memcache{server};
    converse(redis, "SET plain text\nSELECT 2\nHSET h f vv\n");
    converse(memcache, "set flagged 258 0 1\r\nx\r\n");
    EXPECT_EQ(store.get("plain"), "text");
    EXPECT_EQ(store.get("flagged"), "\xF0PS\1\1\0\2\1\0\0x"s);
    EXPECT_EQ(store.get("\xF0PD\1\2h"), "\xF0PS\1\2\0\0\0\0\0\1\0\0\0f\2\0\0\0vv"s);

    store.put("later", "\xF0PS\2 of another release");
    EXPECT_THAT(converse(redis, "SELECT 0\nGET later\n"), testing::HasSubstr("later release"));
    EXPECT_EQ(converse(redis, "FLUSHALL\nDBSIZE\n"), "+OK\r\n:0\r\n");
  });
}

TEST(Pipelines, ShareTheirRoundTrips) {
  run({.cores = 1, .simulation_seed = 1}, [] {
    Server server{kPlainSettings, kv::Store::open("sim://", {.cache_bytes = 0})};
    resp::Session session{server};
    std::string sets;
    std::string gets;
    for (int key = 0; key < 16; ++key) {
      sets += fmt::format("SET {0} {0}\n", key);
      gets += fmt::format("GET {}\n", key);
    }
    const auto doorbells_for = [&](const std::string& requests) {
      const std::uint64_t before = server.store().statistics().doorbells;
      converse(session, requests);
      return server.store().statistics().doorbells - before;
    };
    doorbells_for(sets);
    EXPECT_LE(doorbells_for(gets), 3U + 2);  // Two may be the heap's.
    EXPECT_LE(doorbells_for(sets), 2U + 16 + 2);
  });
}

/// A writer sets `data` and then `flag` to rising numbers, through a front end of its own. Returns
/// whether `read`, which gives the flag and then the data, ever saw the flag ahead.
bool sees_the_flag_ahead(std::uint64_t seed,
                         FunctionRef<std::pair<int, int>(resp::Session&, const kv::Store&)> read) {
  bool is_ahead = false;
  run({.cores = 3, .simulation_seed = seed}, [&] {
    const auto open = [] { return kv::Store::open("sim://both", {.memory = 16 * kMiB}); };
    Server writing{kPlainSettings, open()};
    Server reading{kPlainSettings, open()};
    reading.store().multi_put({{"data", "0"}, {"flag", "0"}});
    bool is_written = false;
    FiberGroup writer;
    writer.spawn([&] {
      on_core(1, [&] {
        resp::Session session{writing};
        for (int number = 1; number < 300; ++number) {
          converse(session, fmt::format("SET data {0}\nSET flag {0}\n", number));
          sleep_for(Duration{random_word() % 10'000});
        }
      });
      is_written = true;
    });
    resp::Session session{reading};
    while (!is_written) {
      const auto [flag, data] = read(session, reading.store());
      is_ahead |= flag > data;
    }
  });
  return is_ahead;
}

TEST(Pipelines, TakeEffectInOrderWhereOverlappingThemPlainlyWouldNot) {
  const auto in_a_pipeline = [](resp::Session& session, const kv::Store&) {
    std::pair<int, int> seen;
    const std::string replies = converse(session, "GET flag\nGET data\n");
    EXPECT_EQ(std::sscanf(replies.c_str(), "$%*d %d $%*d %d", &seen.first, &seen.second),
              2);  // NOLINT
    return seen;
  };
  const auto overlapping = [](resp::Session&, const kv::Store& store) {
    auto flag = spawn([&] {
      sleep_for(Duration{random_word() % 20'000});
      return std::stoi(store.get("flag").value_or(""));
    });
    const int data = std::stoi(store.get("data").value_or(""));
    return std::pair{flag.join(), data};
  };
  EXPECT_TRUE(sees_the_flag_ahead(1, overlapping));
  for (std::uint64_t seed = 1; seed <= 5; ++seed)
    EXPECT_FALSE(sees_the_flag_ahead(seed, in_a_pipeline));
}

TEST(Pipelines, SeeTheirOwnWritesAndThoseOfOthersWhileTheyWaited) {
  run({.cores = 1, .simulation_seed = 1}, [] {
    Server server{kPlainSettings, kv::Store::open("sim://")};
    resp::Session session{server};
    converse(session, "MSET a 0 b 0\n");
    EXPECT_EQ(converse(session, "GET a\nSET a 1\nGET b\nGET a\nSET a 2\nDEL b\nGET a\nGET b\n"),
              "$1\r\n0\r\n+OK\r\n$1\r\n0\r\n$1\r\n1\r\n+OK\r\n:1\r\n$1\r\n2\r\n$-1\r\n");
    memcached::Session other{server};
    EXPECT_EQ(converse(other, "mg a T-1\r\nget a\r\ngat x a b\r\nmn\r\n"),
              "HD\r\nEND\r\nCLIENT_ERROR invalid exptime argument\r\nMN\r\n");
  });
}

TEST(HotSet, NeverServesAValueThatAnotherFrontEndHasReplaced) {
  run({.cores = 4, .simulation_seed = 1}, [] {
    const auto other = kv::Store::open("sim://both", {.memory = 16 * kMiB});
    Server server{{.stages = {runtime::Staging{2, 100}}}, kv::Store::open("sim://both")};
    resp::Session session{server};
    for (int number = 1000; number < 2000; ++number, sleep_for(500us)) {
      other.put("hot", std::to_string(number));
      ASSERT_EQ(converse(session, "GET hot\n"), fmt::format("$4\r\n{}\r\n", number));
    }
    EXPECT_GT(server.core_state().counters.hits, 300U);  // The front core has come to serve it,
    EXPECT_LT(server.core_state().counters.hits, 900U);  // but not from the start.
  });
}

TEST(Tuner, FollowsAChangeOfLoadWithinTwoSeconds) {
  static constexpr std::array<bench::StageLoad, 3> kLoads{{
      {"slow index", 0, 1, 0, 20, 5, 100, 1, 1.5},
      {"slow network", 0, 1, 0, 150, 5, 50, 1, 1.5},
      {"no interference", 0, 1, 0, 40, 5, 40, 8, 1},
  }};
  run({.cores = 8, .simulation_seed = 1}, [] {
    bench::StageTrial trial{{}, nullptr, 1'000'000'000, kLoads};
    const std::array<testing::Matcher<unsigned>, 3> back_cores{testing::Ge(6U), 2U, 0U};
    for (std::size_t load = 0; load < kLoads.size(); ++load) {
      trial.turn_to(load);
      sleep_for(2s);
      EXPECT_THAT(trial.stages().here().staging().back_cores, back_cores.at(load)) << load;
    }
  });
}

TEST(Remote, MakesEveryOperationOnAStagedServer) {
  test::Process server{test::pippin_command(
      {"serve", "--rpc", "0", "--cores", "2", "--thread-model", "staged", "--memory", "64MiB"})};
  const std::string url = server.await_line("listening for rpc on ");
  run({.cores = 1}, [&] {
    const auto store = kv::Remote::connect(url);
    EXPECT_EQ(store.get("k"), std::nullopt);
    EXPECT_FALSE(store.update("k", "x"));
    EXPECT_TRUE(store.insert("k", "", 1h));
    const kv::Item item = store.get_item("k").value_or(kv::Item{});
    EXPECT_GT(item.ttl.value_or(0ms), 50min);
    EXPECT_TRUE(store.compare_and_set("k", item.version, "text"));
    EXPECT_FALSE(store.compare_and_set("k", item.version, "late"));
    EXPECT_THAT([&] { store.add("k", 1); }, test::FailsWith(Errc::kInvalidArgument, "no decimal"));
    store.put("k", "40");
    EXPECT_EQ(store.add("k", 2), 42);
    std::string value;
    EXPECT_TRUE(store.get("k", value) && value == "42");
    EXPECT_TRUE(store.expire("k", 0s));
    EXPECT_FALSE(store.erase("k"));
  });
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait().status, 0);
}

TEST(Remote, DoesNotTakeAWriteWithoutAnAnswerForOneThatHadNoEffect) {
  test::Process server{test::pippin_command({"serve", "--rpc", "0", "--memory", "64MiB"})};
  const std::string url = server.await_line("listening for rpc on ");
  run({.cores = 1}, [&] {
    EXPECT_THAT([&] { kv::Remote::connect(url, {.fabric = {.secret = "s", .tls = true}}); },
                test::FailsWith(Errc::kInvalidArgument, "cannot be encrypted"));
    const auto store = kv::Remote::connect(url, {.call_timeout = 200ms});
    server.signal(SIGSTOP);
    const auto read_on = [&] {
      for (;;) store.get("k");
    };
    EXPECT_THAT(read_on, test::FailsWith(Errc::kTimedOut, "no answer"));
    EXPECT_THAT([&] { store.add("k", 1); }, test::FailsWith(Errc::kOutcomeUnknown, "no answer"));
    Fiber killer = spawn([&] { server.signal(SIGKILL); });
    EXPECT_THAT([&] { store.put("k", "v"); }, test::FailsWith(Errc::kOutcomeUnknown, "may not"));
    killer.join();
  });
}

}  // namespace
}  // namespace pippin::serve
