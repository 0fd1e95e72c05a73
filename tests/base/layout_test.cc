#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include <gmock/gmock.h>

#include "tests/support/process.h"

namespace pippin {
namespace {

namespace stdfs = std::filesystem;

/// Every folder of the source, from the lowest layer up. A file may include only files of its own
/// folder, and of those before it.
constexpr auto kFolders = std::to_array<std::string_view>({
    // clang-format off
    "base", "base/files",
    "sched",
    "runtime", "runtime/io", "runtime/inspect", "runtime/staging", "runtime/api",
    "net", "net/udp", "net/stack", "net/dpdk",
    "rdma", "rdma/node", "rdma/shm", "rdma/sim", "rdma/tcp", "rdma/verbs/ibv",
    "rdma/verbs/device", "rdma/verbs",
    "rdma/open",
    "rpc/wire", "rpc", "rpc/links",
    "etcd",
    "kv/format", "kv/heap", "kv/index", "kv/access", "kv/sync", "kv/gc", "kv/txn", "kv/node",
    "kv/cluster/map", "kv/cluster/client", "kv/cluster/member", "kv/store", "kv/lock",
    "kv/extensions",
    "fs", "fs/storage", "fs/agent", "fs/client",
    "server", "server/resp", "server/memcached", "server/listen",
    "testing/history", "testing/sim",
    "apps", "apps/check", "apps/cluster", "apps/doctor", "apps/fs", "apps/help", "apps/inspect",
    "apps/kv", "apps/memnode", "apps/nic", "apps/serve", "apps/sim",
    "apps/ycsb/workload", "apps/ycsb/driver", "apps/ycsb",
    "apps/bench", "apps/bench/cider", "apps/bench/transactions",
    "apps/main", "apps/examples", "apps/examples/sessions",
    // clang-format on
});

std::ptrdiff_t rank_of(std::string_view folder) {
  return std::ranges::find(kFolders, folder) - kFolders.begin();
}

std::string layer_of(std::string_view path) { return std::string{path.substr(0, path.find('/'))}; }

struct Include {
  std::string file;    // From the root of the source.
  std::string target;  // With its quotes or brackets.

  std::string path() const { return target.substr(1, target.size() - 2); }
  bool is_internal() const {
    return target.starts_with('"') && target.find('/') != std::string::npos;
  }
};

std::vector<std::string> sources_in(std::string_view folder) {
  std::vector<std::string> files;
  for (const auto& entry :
       stdfs::recursive_directory_iterator{test::source_path(std::string{folder})}) {
    if (entry.path().extension() == ".h" || entry.path().extension() == ".cc")
      files.push_back(stdfs::relative(entry.path(), test::source_path("")));
  }
  EXPECT_FALSE(files.empty()) << folder;
  return files;
}

std::vector<Include> includes_in(std::string_view folder) {
  constexpr std::string_view kDirective = "#include ";
  std::vector<Include> includes;
  for (const std::string& file : sources_in(folder)) {
    std::ifstream source{test::source_path(file)};
    for (std::string line; std::getline(source, line);) {
      if (!line.starts_with(kDirective)) continue;
      line.erase(0, kDirective.size());
      includes.push_back({file, line.substr(0, line.find(' '))});
    }
  }
  return includes;
}

std::set<std::string> layers() {
  std::set<std::string> all;
  for (const std::string_view folder : kFolders) all.insert(layer_of(folder));
  return all;
}

bool points_up(const Include& include) {
  const std::string folder = stdfs::path{include.file}.parent_path();
  if (include.is_internal())
    return rank_of(stdfs::path{include.path()}.parent_path().string()) > rank_of(folder);
  if (include.target == "<pippin/pippin.h>") return rank_of(folder) < rank_of("server");
  if (!include.target.starts_with("<pippin/")) return false;

  // A public header belongs to a whole layer, and so counts as its lowest folder.
  const std::string layer = layer_of(include.path().substr(std::string_view{"pippin/"}.size()));
  const auto* const lowest = std::ranges::find(kFolders, layer, layer_of);
  return lowest != kFolders.end() && rank_of(*lowest) > rank_of(folder);
}

TEST(Layout, TheCheckKnowsUpFromDown) {
  EXPECT_TRUE(points_up({"sched/fiber.cc", "\"runtime/core.h\""}));
  EXPECT_TRUE(points_up({"rdma/batch.h", "<pippin/kv/store.h>"}));
  EXPECT_TRUE(points_up({"kv/heap/heap.h", "\"kv/index/index.h\""}));
  EXPECT_TRUE(points_up({"rdma/fabric.cc", "\"rdma/shm/fabric.h\""}));
  EXPECT_TRUE(points_up({"kv/cluster/map/plan.cc", "\"kv/cluster/client/router.h\""}));
  EXPECT_TRUE(points_up({"apps/table.h", "\"tests/support/process.h\""}));
  EXPECT_FALSE(points_up({"kv/index/index.h", "\"kv/heap/heap.h\""}));
  EXPECT_FALSE(points_up({"kv/format/key.h", "<pippin/kv/store.h>"}));
}

TEST(Layout, IncludesPointOneWayBetweenAllFolders) {
  for (const std::string& layer : layers()) {
    for (const Include& include : includes_in(layer))
      EXPECT_FALSE(points_up(include)) << include.file << " includes " << include.target;
  }
}

TEST(Layout, EveryFolderHasItsRankAndAtMostThirtySources) {
  std::map<std::string, int> counts;
  for (const std::string& layer : layers()) {
    for (const std::string& file : sources_in(layer)) ++counts[stdfs::path{file}.parent_path()];
  }
  EXPECT_EQ(counts.size(), kFolders.size());
  for (const auto& [folder, count] : counts) {
    EXPECT_LT(rank_of(folder), std::ssize(kFolders)) << folder;
    EXPECT_LE(count, 30) << folder;
  }
}

TEST(Layout, PublicHeadersIncludeOnlyEachOtherAndTheStandardLibrary) {
  for (const auto& [file, target] : includes_in("include")) {
    if (target == "<fcntl.h>") continue;  // The flags of `open_file` are those of POSIX.
    EXPECT_TRUE(target.starts_with("<pippin/") || target.find_first_of("./") == std::string::npos)
        << file << " includes " << target;
  }
}

TEST(Layout, TheFileSystemDoesNotUseTheStore) {
  for (const Include& include : includes_in("fs"))
    EXPECT_EQ(include.target.find("kv/"), std::string::npos) << include.file;
}

TEST(Layout, TheServerUsesTheStoreThroughItsSession) {
  for (const Include& include : includes_in("server")) {
    if (!include.target.starts_with("\"kv/")) continue;
    EXPECT_THAT(include.path(), testing::AnyOf("kv/store/session.h", "kv/store/remote_methods.h"))
        << include.file;
  }
}

TEST(Layout, TheExamplesAndYcsbUseOnlyThePublicInterfaceOfTheLibrary) {
  for (const std::string_view folder : {"apps/examples", "apps/ycsb"}) {
    for (const Include& include : includes_in(folder)) {
      if (!include.is_internal()) continue;
      EXPECT_THAT(include.path(),
                  testing::AnyOf(testing::StartsWith("apps/"), testing::StartsWith("base/files/"),
                                 testing::StartsWith("testing/history/")))
          << include.file;
    }
  }
}

}  // namespace
}  // namespace pippin
