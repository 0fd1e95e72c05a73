// The calls `get`, `get_put` and `multi_get` of `pippin bench calls` on Boost's table, in a plain
// loop. A batch goes through its bulk `cvisit`.

#include "apps/bench/key_draws.h"
#include "apps/bench/measurement.h"
#include "tools/peers/flat_map.h"

namespace pippin::bench {
namespace {

constexpr std::size_t kKeys = 10'000'000;
constexpr std::size_t kValueSize = 32;
constexpr std::size_t kBatchSize = 64;

struct StoredKey : HexKey {
  operator std::string_view() const { return view(); }
};

void keep_stores_to(const void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

double measure(std::string_view call, bool is_zipfian) {
  ycsb::FlatMap<StoredKey, kValueSize> table;
  table.reserve(kKeys);
  for (std::uint64_t key = 0; key < kKeys; ++key) table.try_emplace(StoredKey{HexKey{key}});
  KeyDraws draws{kKeys, is_zipfian, 0};
  std::array<StoredKey, kBatchSize> keys;
  std::array<std::array<char, kValueSize>, kBatchSize> values{};
  std::size_t found = 0;

  const auto get = [&] {
    found +=
        table.cvisit(StoredKey{draws.next()}, [&](const auto& entry) { values[0] = entry.second; });
  };
  const auto get_put = [&] {
    get();
    found += table.visit(StoredKey{draws.next()}, [&](auto& entry) { entry.second = values[1]; });
  };
  const auto multi_get = [&] {
    for (StoredKey& key : keys) key = StoredKey{draws.next()};
    auto* value = values.data();
    found +=
        table.cvisit(keys.begin(), keys.end(), [&](const auto& entry) { *value++ = entry.second; });
  };
  const auto rate_of = [&](std::size_t keys_per_call, auto operation) {
    const Measurement measurement = repeat_for(std::chrono::seconds{2}, 1024, [&] {
      operation();
      keep_stores_to(values.data());
    });
    if (found != measurement.operations * keys_per_call)
      fail(Errc::kCorrupt, "the table has lost a key");
    return static_cast<double>(found) / measurement.seconds;
  };
  return call == "get"       ? rate_of(1, get)
         : call == "get_put" ? rate_of(2, get_put)
                             : rate_of(kBatchSize, multi_get);
}

}  // namespace
}  // namespace pippin::bench

int main(int argc, char** argv) try {
  CLI::App app{"Measures calls on Boost's table"};
  std::string call;
  bool is_zipfian = false;
  app.add_option("--only", call)->required()->check(CLI::IsMember({"get", "get_put", "multi_get"}));
  app.add_flag("--zipfian", is_zipfian);
  CLI11_PARSE(app, argc, argv);
  pippin::run({.cores = 1, .stall_threshold = {}}, [&] {
    fmt::print("{{\"ops_per_second\": {:.0f}}}\n", pippin::bench::measure(call, is_zipfian));
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
