#include "testing/history/formats.h"

#include <filesystem>
#include <sstream>

#include <gmock/gmock.h>

#include "base/random.h"
#include "testing/history/checker.h"
#include "tests/support/expect_error.h"
#include "tests/support/process.h"
#include "tests/support/temporary_folder.h"

namespace pippin::check {
namespace {

using test::FailsWith;
using testing::HasSubstr;

const std::string kHeader = R"({"format":"pippin-history","version":1})"
                            "\n";
const std::string kPutLine = R"({"client":0,"op":"put","key":"k","value":"1","began":1,"ended":2})"
                             "\n";
const std::string kLog =
    "INFO  jepsen.core - Running test\n"
    "INFO  jepsen.util - 0\t:invoke\t:write\t1\n"
    "INFO  jepsen.util - :nemesis\t:info\t:start\tnil\n"
    "INFO  jepsen.util - 0\t:ok\t:write\t1\n"
    "INFO  jepsen.util - 1\t:invoke\t:cas\t[1 2]\n"
    "INFO  jepsen.util - 1\t:info\t:cas\t:timed-out\n"
    "INFO  jepsen.util - 2\t:invoke\t:write\t3\n"
    "INFO  jepsen.util - 2\t:fail\t:write\t3\n"
    "0 :invoke :read nil\n"
    "0 :ok :read ";

bool is_sound(const std::string& text) {
  return examine(parse_history(text, "file"), Deadline::max()).verdict == Verdict::kLinearizable;
}

auto parsing(const std::string& text) {
  return [text] { parse_history(text, "file"); };
}

std::string text_of(const History& history) {
  std::ostringstream out;
  write_history(history, out);
  return out.str();
}

TEST(JepsenFormats, AFailureHasNoEffectAndATimeOutMayHaveOne) {
  EXPECT_TRUE(is_sound(kLog + "1"));
  EXPECT_TRUE(is_sound(kLog + "2"));
  EXPECT_FALSE(is_sound(kLog + "3"));
  EXPECT_FALSE(is_sound(kLog + "nil"));
}

TEST(JepsenFormats, EdnMayHaveTagsCommentsOtherFieldsAndIndependentKeys) {
  const std::string start =
      "; a comment\n[#jepsen.history.Op{:index 0, :type :invoke, :process 0,\n :f :write, :value "
      "[:a 1]}\n"
      "{:type :info, :process :nemesis, :f :start, :value [:cut {\"n1\" #{\"n2\"}}]}\n"
      "{:type :ok, :process 0, :f :write, :value [:a 1], :error [\"}\\\"\"]}\n"
      "{:type :invoke, :process 0, :f :read, :value [:b nil]} {:type :ok, :process 0, :f :read, "
      ":value ";
  EXPECT_TRUE(is_sound(start + "[:b nil]}]"));
  EXPECT_FALSE(is_sound(start + "[:b 1]}]"));
}

TEST(JepsenFormats, AnEscapeInEdnIsTheCharacterThatItNames) {
  const auto reading = [](const std::string& value) {
    const std::string write = R"(:process 0, :f :write, :value "\u0041\uD83D\uDE00"})";
    return "{:type :invoke, " + write + "{:type :ok, " + write +
           "{:type :invoke, :process 0, :f :read} {:type :ok, :process 0, :f :read, :value \"" +
           value + "\"}";
  };
  EXPECT_TRUE(is_sound(reading("A\U0001F600")));
  EXPECT_FALSE(is_sound(reading("u0041uD83DuDE00")));
}

TEST(HistoryFormats, NameTheLineOfWhatIsWrong) {
  const std::string invoke = "{:process 0 :type :invoke :f :read}\n";
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "holds no call"},
           {"hello\n", "holds no call"},
           {kPutLine, "line 1: a history starts with"},
           {R"({"format":"pippin-history","version":2})", "has version 2"},
           {R"({"format":"pippin-history","version":1,"calls":1})", "cut short"},
           {kHeader + kPutLine.substr(0, 30), "line 2: it is not one whole JSON object"},
           {kHeader + R"({"client":0,"op":"scan"})", R"(line 2: "op" cannot be "scan")"},
           {kHeader + R"({"client":0,"op":"get","key":"k","began":2,"ended":1})", "ends before"},
           {kHeader + R"({"client":0,"op":"get","key":"k","began":1,"ended":2})",
            R"("seen" is missing)"},
           {invoke + invoke, "line 2: process 0 invokes a call before"},
           {"0 :ok :read 1", "line 1: process 0 completes a call"},
           {"0 :invoke :read nil\n0 :ok :write 1", "the function that line 1 invokes"},
           {kLog + "1\nINFO  jepsen.util - 1 ok :read 2", "line 11: the type must be"},
           {R"({"format":"pippin-history","version":1,"strat":"empty"})", "no field \"strat\""},
           {"0 :invoke :cas 1", "[old new]"},
           {"0 :invoke :txn 1", "none of :read"},
           {invoke + "{:process 0", "line 2: it ends in the middle"},
           {"[" + invoke + "]]", "follows the end"},
           {"{:a " + std::string(100'000, '['), "deeper than 64"}}) {
    EXPECT_THAT(parsing(text), FailsWith(Errc::kInvalidArgument, message));
  }
}

TEST(HistoryFormats, PippinsGivesBackWhatWasWritten) {
  Random random{1};
  const auto any_text = [&] {
    std::string text(random.below(6), ' ');
    for (char& letter : text) letter = static_cast<char>(random.below(128));
    return text;
  };
  History history{.start = History::Start::kUnknown};
  for (Moment i = 0; i < 500; ++i) {
    history.calls.push_back({random.below(9), static_cast<Operation>(random.below(6)),
                             random.below(2) == 0, any_text(),
                             random.below(4) == 0 ? Value{} : any_text(), any_text(), i, i + 5});
    if (history.calls.back().operation != Operation::kGet && i % 7 == 0)
      history.calls.back().ended = kUnanswered;
  }
  EXPECT_EQ(text_of(parse_history(text_of(history), "file")), text_of(history));
}

TEST(HistoryFormats, ADamagedFileIsReadOrRefused) {
  Random random{1};
  int refused = 0;
  for (int round = 0; round < 3'000; ++round) {
    const std::array<std::string, 3> samples{
        kLog + "1", kHeader + kPutLine,
        R"([{:process 0 :type :invoke :f :append :key "k" :value "v"}])"};
    std::string text = samples.at(round % 3);
    text.replace(random.below(text.size()), random.below(3),
                 text.substr(random.below(text.size()), random.below(4)));
    try {
      is_sound(text);
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Errc::kInvalidArgument) << text;
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(CheckCommand, HasAnExitStatusForEachVerdict) {
  const test::TemporaryFolder folder;
  const auto check = [&](const std::string& text) {
    return test::run_pippin({"check", folder.write("history", text)});
  };
  EXPECT_EQ(check("\xEF\xBB\xBF" + kHeader + "\r\n" + kPutLine).out,
            "linearizable: 1 call on 1 key\n");
  EXPECT_EQ(check(kLog + "1").status, 0);
  const test::Outcome stale = check(kLog + "nil");
  EXPECT_EQ(stale.status, 1);
  EXPECT_THAT(stale.out, HasSubstr("line 9, client 0, from 9 to 10: get -> absent"));
  EXPECT_EQ(check("hello").status, 2);
  EXPECT_EQ(test::run_pippin({"check", folder.path() / "missing"}).status, 2);

  std::string hard;
  for (const char* const type : {":invoke", ":ok"}) {
    for (int i = 0; i < 120; ++i) {
      hard += std::to_string(i) + ' ' + type + (i % 3 == 0 ? " :read " : " :write ") +
              std::to_string(i / 3) + '\n';
    }
  }
  const test::Outcome undecided =
      test::run_pippin({"check", "--time-limit", "20ms",
                        folder.write("hard", hard + "0 :invoke :read nil\n0 :ok :read 99")});
  EXPECT_EQ(undecided.status, 3);
  EXPECT_THAT(undecided.out, HasSubstr("undecided"));
}

// Porcupine's test data: a folder of histories, and a verdicts.txt with a line for each.
TEST(CheckCommand, GivesThePublishedVerdicts) {
  const char* const given = std::getenv("PIPPIN_TEST_HISTORIES");  // NOLINT(concurrency-mt-unsafe)
  const std::filesystem::path folder =
      given != nullptr ? given : test::source_path("../shared/histories");
  std::ifstream verdicts{folder / "verdicts.txt"};
  if (!verdicts)
    GTEST_SKIP()
        << "the published histories are not part of the project; set PIPPIN_TEST_HISTORIES";
  int checked = 0;
  for (std::string file, verdict; verdicts >> file >> verdict; ++checked) {
    EXPECT_EQ(test::run_pippin({"check", folder / file}).status, verdict == "linearizable" ? 0 : 1)
        << file;
  }
  EXPECT_GT(checked, 0);
}

}  // namespace
}  // namespace pippin::check
