#include "apps/ycsb/workload/properties.h"

#include <map>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "apps/ycsb/workload/ignored.h"
#include "apps/ycsb/workload/random.h"
#include "base/files/text_file.h"
#include "tests/apps/ycsb/helpers.h"

namespace pippin::ycsb {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Values = std::map<std::string, std::string>;

Properties parsed(const std::string& bytes) {
  Properties properties;
  properties.parse(decode_text(bytes, "file"), "file");
  return properties;
}

Values values_of(const std::string& bytes) {
  Values values;
  for (const auto& [key, property] : parsed(bytes)) values[key] = property.value;
  return values;
}

std::string as_utf16(std::string_view ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char letter : ascii) bytes += big_endian ? "\0"s + letter : letter + "\0"s;
  return bytes;
}

TEST(Properties, AKeyEndsAtAnEqualsSignAColonOrABlank) {
  EXPECT_EQ(values_of("a=1\nb:2\nc 3\n  d\t = 4 \ne\nf==6"),
            (Values{{"a", "1"}, {"b", "2"}, {"c", "3"}, {"d", "4"}, {"e", ""}, {"f", "=6"}}));
}

TEST(Properties, ACommentIsAWholeLineAndIsNeverContinued) {
  EXPECT_EQ(values_of("# a=1\\\nb=2 # no comment\n ! c=3"), (Values{{"b", "2 # no comment"}}));
}

TEST(Properties, OnlyAnOddNumberOfBackslashesContinuesALine) {
  EXPECT_EQ(values_of("a=1\\\n   0\\\r\n#\nb=x\\\\\nc=3\\"),
            (Values{{"a", "10#"}, {"b", "x\\"}, {"c", "3"}}));
}

TEST(Properties, EscapesAreThoseOfJava) {
  EXPECT_EQ(values_of(R"(a\=\ b=x\ty\u00e9\q)"), (Values{{"a= b", "x\ty\xC3\xA9q"}}));
  EXPECT_THAT(refusal_of([] { parsed("\na=C:\\users"); }), HasSubstr(R"(file:2: \u needs)"));
}

TEST(Properties, ASurrogatePairIsOneCharacterAndHalfOfOneIsRefused) {
  EXPECT_EQ(values_of("a=\\u00e9\\uD83D\\uDE00\\u0041\nb=\\ud83d\\\n  \\ude00"),
            (Values{{"a", "\u00e9\U0001F600A"}, {"b", "\U0001F600"}}));
  for (const char* const half : {R"(a=\uD83D)", R"(a=\uD83Dx\uDE00)", R"(a=\uDE00\uD83D)"}) {
    EXPECT_THAT(refusal_of([&] { parsed(half); }), HasSubstr(R"(file:1: a \u escape is half)"));
  }
}

TEST(Properties, LinesAreCountedAcrossContinuationsAndEveryKindOfEnding) {
  EXPECT_EQ(parsed("a=\\\n1\r\n\r#\nb=2").find("b")->origin, "file:5");
}

TEST(Properties, TheLastSettingWins) {
  Properties properties = parsed("a=1\nb=1\nc=1\nA=2");
  properties.parse("b=3", "second");
  properties.assign("c=x=4");
  EXPECT_EQ(properties.find("a")->value, "2");
  EXPECT_EQ(properties.find("b")->origin, "second:1");
  EXPECT_EQ(properties.find("c")->value, "x=4");
}

TEST(Properties, AnAssignmentNeedsAKeyAndAnEqualsSign) {
  for (const char* const assignment : {"recordcount", "=5", ""}) {
    EXPECT_THAT(refusal_of([&] { Properties{}.assign(assignment); }), HasSubstr("key=value"));
  }
}

TEST(Properties, WhatIsNotASmallTextFileIsRefused) {
  const auto reading = [](const char* path) { return refusal_of([=] { read_text_file(path); }); };
  EXPECT_EQ(reading("/no/such/file"), "cannot read /no/such/file: No such file or directory");
  EXPECT_EQ(reading("/"), "cannot read /: Is a directory");
  EXPECT_THAT(reading("/dev/urandom"), HasSubstr("limit of 1 MiB"));
  EXPECT_THAT(reading("/dev/zero"), HasSubstr("NUL"));
  EXPECT_THAT(refusal_of([] { parsed("a\0=\0"s); }), HasSubstr("save it as UTF-8"));
  EXPECT_THAT(refusal_of([] { parsed("\xFF\xFEz"); }), HasSubstr("save it as UTF-8"));
}

TEST(Properties, SettingsReadTheSameHoweverTheyAreSaved) {
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    Random random{seed};
    const auto any = [&](std::initializer_list<const char*> choices) -> std::string {
      return std::data(choices)[random.below(choices.size())];
    };
    const std::string newline = any({"\n", "\r\n", "\r"});
    Values expected;
    std::string text;
    for (int line = 0; line < 8; ++line) {
      const std::uint64_t name = random.below(6);
      const std::string value = std::to_string(random.bits());
      expected[fmt::format("key{}", name)] = value;
      text += any({"", " ", "# key0=no \\", "! note"}) + newline;
      text += any({"", "  ", "\t"});
      text += any({"key", "Key", "KEY", "\\u006bey"}) + std::to_string(name);
      text += any({"=", " = ", ":", " : ", " ", "\t"}) + value.front();
      text += (random.below(2) == 0 ? "" : "\\" + newline + "   ") + value.substr(1);
      text += any({"", " ", "\t "}) + newline;
    }
    for (const std::string& bytes :
         {text, "\xEF\xBB\xBF" + text, as_utf16(text, false), as_utf16(text, true)}) {
      ASSERT_EQ(values_of(bytes), expected) << "seed " << seed;
    }
  }
}

TEST(IgnoredProperties, EachGetsOneWarningWithTheNearestKnownName) {
  EXPECT_THAT(
      describe_ignored(parsed("operations=1\nrecordcount=1\nthreads=2\nthreads=3")),
      ElementsAre(AllOf(HasSubstr(R"(file:1: ignoring "operations")"), HasSubstr("operationcount")),
                  AllOf(HasSubstr(R"(file:4: ignoring "threads")"), HasSubstr("threadcount"))));
}

TEST(IgnoredProperties, ControlCharactersDoNotReachTheTerminal) {
  EXPECT_THAT(describe_ignored(parsed("\x1B[2Jé=1")), ElementsAre(HasSubstr(R"("\x1b[2jé")")));
}

TEST(IgnoredProperties, AFloodOfThemIsSummedUp) {
  std::string text;
  for (int i = 0; i < 1000; ++i) text += fmt::format("key{}=1\n", i);
  EXPECT_EQ(describe_ignored(parsed(text)).back(), "ignoring 950 more properties");
}

}  // namespace
}  // namespace pippin::ycsb
