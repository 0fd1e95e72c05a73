#include "apps/kv/dump.h"

#include <filesystem>

#include <pippin/pippin.h>

#include "base/archive.h"
#include "base/fail.h"
#include "runtime/log.h"

namespace pippin::apps {
namespace {

using std::chrono::milliseconds;

/// Each block is a row of whole pairs.
constexpr ArchiveKind kDump{"PIPNDUMP", 1, "a dump of pippin kv"};

/// The key and the value follow.
struct PairHeader {
  std::uint32_t key_size;
  std::uint32_t value_size;
  std::int64_t expiry;  ///< In milliseconds since 1970; 0 for never.
};

struct DumpedPair {
  std::string_view key;
  std::string_view value;
  std::int64_t expiry;
};

std::int64_t now_since_1970() {
  return std::chrono::system_clock::now().time_since_epoch() / milliseconds{1};
}

/// Those of the next block; none at the end.
std::vector<DumpedPair> next_pairs(ArchiveReader& file) {
  std::vector<DumpedPair> pairs;
  for (std::string_view rest = run_blocking([&] { return file.next(); }); !rest.empty();) {
    if (rest.size() < sizeof(PairHeader)) file.reject("has half a pair");
    const auto [key_size, value_size, expiry] =
        load<PairHeader>(reinterpret_cast<const std::byte*>(rest.data()));
    rest.remove_prefix(sizeof(PairHeader));
    if (key_size > kv::kMaxKeySize || value_size > kv::kMaxValueSize ||
        key_size + value_size > rest.size() || expiry < 0) {
      file.reject("has a pair that cannot be");
    }
    pairs.push_back({rest.substr(0, key_size), rest.substr(key_size, value_size), expiry});
    rest.remove_prefix(key_size + value_size);
  }
  return pairs;
}

}  // namespace

std::uint64_t dump_store(const kv::Store& store, const std::string& path,
                         std::uint64_t former_count) {
  std::error_code no_file;
  if (std::filesystem::file_size(path, no_file) != 0 && !no_file) {
    const ArchiveReader replaces_only_a_dump{path, kDump};
  }
  ArchiveWriter file{path, kDump};
  std::string block;
  const auto flush = [&] {
    run_blocking([&] { file.add(block); });
    block.clear();
  };
  std::uint64_t count = 0;
  for (kv::Cursor cursor = store.cursor(); cursor.next(); ++count) {
    const kv::Ttl ttl = cursor.ttl();
    const PairHeader header{static_cast<std::uint32_t>(cursor.key().size()),
                            static_cast<std::uint32_t>(cursor.value().size()),
                            ttl ? now_since_1970() + ttl->count() : 0};
    block.append(as_text(bytes_of(header))).append(cursor.key()).append(cursor.value());
    if (block.size() >= kMiB) flush();
  }
  flush();
  if (count < former_count / 2) {
    const std::string kept = fmt::format("{}.{}", path, now_since_1970() / 1000);
    std::filesystem::copy_file(path, kept, no_file);
    runtime::log("the store has lost over half of its keys; the last dump is kept as {}",
                 quote(kept));
  }
  run_blocking([&] { file.commit(); });
  return count;
}

std::uint64_t check_dump(const std::string& path) {
  ArchiveReader file{path, kDump};
  std::uint64_t count = 0;
  while (const std::size_t more = next_pairs(file).size()) count += more;
  return count;
}

std::uint64_t restore_store(const kv::Store& store, const std::string& path) {
  constexpr int kFibers = 64;
  constexpr milliseconds kLongest = std::chrono::years{100};
  ArchiveReader file{path, kDump};
  std::uint64_t count = 0;
  for (std::vector<DumpedPair> pairs; !(pairs = next_pairs(file)).empty();) {
    std::size_t next = 0;
    const auto put_some = [&] {
      while (next < pairs.size()) {
        const auto [key, value, expiry] = pairs[next++];
        const milliseconds left{expiry - now_since_1970()};
        if (expiry != 0 && left <= milliseconds{0}) continue;
        store.put(key, value, expiry != 0 ? kv::Ttl{std::min(left, kLongest)} : kv::Ttl{});
        ++count;
      }
    };
    FiberGroup writers{OnFailure::kCancelOthers};
    for (int i = 0; i < kFibers; ++i) writers.spawn(put_some);
    writers.join();
  }
  return count;
}

}  // namespace pippin::apps
