#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include "tests/support/process.h"

namespace pippin {
namespace {

using testing::HasSubstr;

std::string contents_of(const std::string& file) {
  std::stringstream text;
  text << std::ifstream{test::source_path(file)}.rdbuf();
  return text.str();
}

TEST(Example, CountsEveryVisit) {
  const test::Outcome outcome = test::Process{{test::build_path("tests/apps/visits")}}.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "10000\n");
}

TEST(Example, IsTheOneInTheReadme) {
  const std::string source = contents_of("apps/examples/visits.cc");
  EXPECT_THAT(contents_of("README.md"), HasSubstr(source.substr(source.find("#include"))));
}

TEST(Command, WithoutAKnownSubcommandIsBadUsage) {
  EXPECT_EQ(test::run_pippin({}).status, 2);
  const test::Outcome unknown = test::run_pippin({"frobnicate"});
  EXPECT_EQ(unknown.status, 2);
  EXPECT_THAT(unknown.err, HasSubstr("frobnicate"));
  EXPECT_EQ(test::run_pippin({"--help"}).status, 0);
}

}  // namespace
}  // namespace pippin
