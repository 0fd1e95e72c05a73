#include "apps/kv/dump.h"

#include <filesystem>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "runtime/log.h"

namespace pippin::apps {
namespace {

void keep_old_dump(const std::string& path, std::string_view reason) {
  std::string kept;
  std::error_code error;
  run_blocking([&] {
    auto number = std::chrono::system_clock::now().time_since_epoch() / std::chrono::seconds{1};
    do {
      kept = fmt::format("{}.{}", path, number++);
      std::filesystem::create_hard_link(path, kept, error);
    } while (error == std::errc::file_exists);
    if (error) std::filesystem::rename(path, kept, error);  // Not every file system has links.
  });
  if (error)
    fail(Errc::kUnavailable, "cannot keep the last dump as {}: {}", quote(kept), error.message());
  runtime::log("{}; the last dump is kept as {}", reason, quote(kept));
}

}  // namespace

std::uint64_t replace_dump(const std::string& url, const kv::Options& options,
                           const std::string& path, std::uint64_t former_count) {
  const auto anywhere = kv::SnapshotFolder::of_directory("");
  std::optional<kv::SnapshotHeader> former;
  if (std::error_code no_file; std::filesystem::file_size(path, no_file) != 0 && !no_file)
    // Throws, and so spares the file, if it is not a dump.
    former = kv::SnapshotReader{*anywhere, path}.header();

  return kv::dump_store(
             url, options, *anywhere, path,
             [&](const kv::DumpFigures& figures) {
               if (!former) return;
               if (figures.history != former->history) {
                 keep_old_dump(
                     path, "the store may lack writes that the last dump has, as after a crash");
               } else if (former->stores.size() != 1 || former->stores[0].name != options.name) {
                 keep_old_dump(path, "the last dump is of another store");
               } else if (figures.keys < former_count / 2) {
                 keep_old_dump(path, "the store has lost over half of its keys");
               }
             })
      .keys;
}

}  // namespace pippin::apps
