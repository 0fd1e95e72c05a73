#include <filesystem>
#include <fstream>
#include <map>

#include <gmock/gmock.h>

#include "tests/support/process.h"

namespace pippin {
namespace {

struct Include {
  std::string file;
  std::string target;  // With its opening quote or bracket.
};

std::vector<Include> includes_in(const std::string& folder) {
  constexpr std::string_view kDirective = "#include ";
  std::vector<Include> includes;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator{test::source_path(folder)}) {
    std::ifstream source{entry.path()};
    for (std::string line; entry.is_regular_file() && std::getline(source, line);) {
      if (line.starts_with(kDirective)) {
        includes.push_back({entry.path(), line.substr(kDirective.size())});
      }
    }
  }
  EXPECT_FALSE(includes.empty()) << folder;
  return includes;
}

const std::map<std::string, int> kRank{{"base", 0}, {"sched", 1}, {"runtime", 2}, {"net", 3},
                                       {"rdma", 4}, {"rpc", 5},   {"kv", 6},      {"fs", 6},
                                       {"apps", 7}, {"tests", 8}};

bool points_up(const std::string& layer, std::string target) {
  if (target.starts_with("<pippin/pippin.h")) return layer != "apps";
  if (target.starts_with("<pippin/")) target.replace(0, 8, "\"");
  if (!target.starts_with('"')) return false;
  const auto rank = kRank.find(target.substr(1, target.find('/') - 1));
  return rank != kRank.end() && rank->first != layer && rank->second >= kRank.at(layer);
}

TEST(Layout, TheCheckKnowsUpFromDown) {
  EXPECT_TRUE(points_up("sched", "\"runtime/core.h\""));
  EXPECT_TRUE(points_up("rdma", "<pippin/kv/store.h>"));
  EXPECT_FALSE(points_up("kv", "\"rdma/batch.h\""));
}

TEST(Layout, IncludesPointOneWay) {
  for (const std::string layer :
       {"base", "sched", "runtime", "net", "rdma", "rpc", "kv", "fs", "apps"}) {
    for (const auto& [file, target] : includes_in(layer)) {
      EXPECT_FALSE(points_up(layer, target)) << file << " includes " << target;
    }
  }
}

TEST(Layout, PublicHeadersIncludeOnlyEachOtherAndTheStandardLibrary) {
  for (const auto& [file, target] : includes_in("include")) {
    if (target == "<fcntl.h>") continue;  // The flags of `open_file` are those of POSIX.
    EXPECT_TRUE(target.starts_with("<pippin/") || target.find_first_of("./") == std::string::npos)
        << file << " includes " << target;
  }
}

TEST(Layout, TheExamplesAndYcsbUseOnlyThePublicInterface) {
  for (const std::string folder : {"apps/examples", "apps/ycsb"}) {
    for (const auto& [file, target] : includes_in(folder)) {
      const bool is_beside = target.find('/') == std::string::npos;
      EXPECT_TRUE(!target.starts_with('"') || is_beside || target.starts_with("\"apps/"))
          << file << " includes " << target;
    }
  }
}

}  // namespace
}  // namespace pippin
