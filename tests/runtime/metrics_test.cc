#include "runtime/metrics.h"

#include <future>
#include <sstream>
#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "base/text.h"
#include "runtime/api/metrics_server.h"
#include "runtime/api/threads.h"
#include "tests/support/expect_error.h"
#include "tests/support/process.h"
#include "tests/support/temporary_folder.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;
using testing::ContainsRegex;
using testing::HasSubstr;

std::string fetch(const std::string& url, const char* flag = "--fail") {
  return test::Process{{"curl", "--silent", "--noproxy", "*", "--max-time", "30", flag, url}}
      .wait()
      .out;
}

/// Two cores that have each made 100 puts, and now sleep.
class Scrape : public testing::Test {
 protected:
  void SetUp() override {
    runtime_.launch(main_);
    threads_ = std::jthread{[this] { run_on_threads(runtime_, {}); }};
    ASSERT_EQ(ready_.get_future().wait_for(60s), std::future_status::ready);
  }

  void TearDown() override { runtime_.abort(nullptr); }

  std::string address() const { return "127.0.0.1:" + std::to_string(server_.port()); }
  std::string page() const { return fetch("http://" + address() + "/metrics"); }

  std::atomic<bool> hog_ = false;
  std::atomic<bool> hogging_ = false;

 private:
  std::promise<void> ready_;
  std::function<void()> main_ = [this] {
    const auto store = kv::Store::open("shm://", {.memory = 64 * kMiB});
    const auto locks = kv::Locks::open("shm://");
    on_each_core([&] {
      const metrics::Gauge awkward{"test_awkward", "A user's \\ text\n.", {{"text", "a\"b\\c\nd"}}};
      awkward.set(4);
      awkward.add(-1);
      metrics::Counter{"test_events_total", "Events."}.add(this_core() + 1);
      for (const double size : {1.0, 10.0, 11.0}) {
        metrics::Histogram{"test_size_bytes", "Sizes.", {}, {1, 10}}.observe(size);
      }
      const auto lease = locks.lock_shared("name");
      net::Listener::bind("0");
      for (int i = 0; i < 100; ++i) store.put(std::to_string(i), "value");
    });
    ready_.set_value();
    for (;; sleep_for(10ms)) {
      while (hog_) hogging_ = true;
    }
  };
  Runtime runtime_{{.cores = 2}, sched::machine_time(), 1};
  MetricsServer server_{runtime_, {"127.0.0.1", 0}};
  std::jthread threads_;
};

TEST_F(Scrape, ShowsEachCoresCountsUnderOneTypeLine) {
  const std::string text = page();
  for (const std::string core : {"0", "1"}) {
    EXPECT_THAT(text, HasSubstr("pippin_store_operations_total{core=\"" + core +
                                "\",operation=\"put\"} 100\n"));
  }
  const std::string type_line = "# TYPE pippin_store_operations_total counter\n";
  ASSERT_THAT(text, HasSubstr(type_line));
  EXPECT_EQ(text.find(type_line), text.rfind(type_line));
  EXPECT_THAT(text, HasSubstr(R"(text="a\"b\\c\nd")"));
  EXPECT_THAT(fetch("http://" + address() + "/metrics", "--include"),
              HasSubstr("Content-Type: text/plain"));
}

TEST_F(Scrape, SaysThatACoreWhichIsStuckIsUnhealthy) {
  EXPECT_EQ(fetch("http://" + address() + "/healthz"), "ok\n");
  EXPECT_EQ(fetch("http://" + address() + "/readyz"), "ok\n");
  for (hog_ = true; !hogging_;) std::this_thread::yield();
  EXPECT_THAT(fetch("http://" + address() + "/healthz", "--include"),
              testing::AllOf(HasSubstr(" 503 "), HasSubstr("core 0 does not answer")));
  hog_ = false;
}

TEST_F(Scrape, ShowsTheProgramsOwnMetrics) {
  const std::string text = page();
  for (const char* const line :
       {"test_events_total{core=\"0\"} 1\n", "test_events_total{core=\"1\"} 2\n", "\\nd\"} 3\n",
        "test_size_bytes_bucket{core=\"1\",le=\"10\"} 2\n", "test_size_bytes_sum{core=\"1\"} 22\n",
        "test_size_bytes_count{core=\"1\"} 3\n"}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
}

TEST(UserMetric, ThatPrometheusWouldRejectIsRefused) {
  const auto refused = [](const char* why) { return test::FailsWith(Errc::kInvalidArgument, why); };
  EXPECT_THAT([] { metrics::Counter("two words", ""); }, refused("letters"));
  EXPECT_THAT([] { metrics::Counter("pippin_fibers", ""); }, refused("pippin_"));
  EXPECT_THAT([] { metrics::Gauge("test_level", "", {{"core", "1"}}); }, refused("core"));
  EXPECT_THAT([] { metrics::Gauge("test_level", "", {{"a", "\xC0\x80"}}); }, refused("UTF-8"));
  EXPECT_THAT([] { metrics::Histogram("test_spread", "", {}, {2, 1}); }, refused("rising"));
  const metrics::Counter counter{"test_events_total", "Events."};
  EXPECT_THAT([] { metrics::Gauge("test_events_total", ""); }, refused("another type"));
  EXPECT_THAT([&] { counter.add(); }, test::FailsWith(Errc::kMisuse, "pippin::run"));
}

TEST_F(Scrape, HasOnlyMetricsThatTheManualLists) {
  std::stringstream manual;
  manual << std::ifstream{test::source_path("docs/metrics.md")}.rdbuf();
  const std::string text = page();
  int families = 0;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("# TYPE pippin_")) continue;
    EXPECT_THAT(manual.str(), HasSubstr("`" + std::string{split(line, ' ')[2]} + "`"));
    ++families;
  }
  EXPECT_GE(families, 20);
}

TEST_F(Scrape, PassesPromtool) {
  const test::TemporaryFolder folder;
  const auto check = [&](const std::string& text) {
    return test::Process{{"sh", "-c", "promtool check metrics <\"$0\"", folder.write("page", text)}}
        .wait();
  };
  const test::Outcome outcome = check(page());
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_NE(check(page() + "broken{label=\"a\"b\"} 1\n").status, 0);
}

TEST_F(Scrape, ShowsACoreThatIsHoggedAsItLastAnswered) {
  page();
  for (hog_ = true; !hogging_;) std::this_thread::yield();
  EXPECT_THAT(page(), HasSubstr("pippin_store_operations_total{core=\"0\",operation=\"put\"} 100"));
  hog_ = false;
}

TEST_F(Scrape, IsStoredByARealPrometheus) {
  const test::TemporaryFolder folder;
  const std::string config = folder.write("prometheus.yml", R"(
scrape_configs:
  - job_name: pippin
    scrape_interval: 1s
    static_configs: [{targets: [')" + address() + "']}]\n");
  test::Process prometheus{{"prometheus", "--config.file", config, "--storage.tsdb.path",
                            folder.path() / "data", "--web.listen-address", "127.0.0.1:0"}};
  const std::string listening = prometheus.await_line("msg=\"Listening on\" address=");

  const std::string query =
      "http://" + listening + "/api/v1/query?query=sum(pippin_store_operations_total)";
  std::string answer;
  for (int i = 0; i < 300 && answer.find("\"value\"") == std::string::npos; ++i) {
    std::this_thread::sleep_for(200ms);
    answer = fetch(query);
  }
  EXPECT_THAT(answer, ContainsRegex(R"("value":\[[0-9.]+,"200"\])"));
}

TEST_F(Scrape, APortInUseIsNamed) {
  EXPECT_THAT([&] { run({.metrics = address()}, [] {}); },
              test::FailsWith(Errc::kUnavailable, address() + ": the port is in use"));
}

}  // namespace
}  // namespace pippin::runtime
