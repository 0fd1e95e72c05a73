#include "rdma/node/image.h"

#include <algorithm>
#include <filesystem>

#include "base/archive.h"
#include "base/data_folder.h"
#include "base/fail.h"

namespace pippin::rdma {
namespace {

/// The first block is the ledger. Each other is an offset, and the region's bytes from there.
constexpr ArchiveKind kImage{"PIPNNODE", 1, "the image of a memory node"};

}  // namespace

DataFolder::DataFolder(const std::string& path) : image_{path + "/image"} {
  lock_ = lock_data_folder(path, "give each memory node its own");
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{path}) {  // Saves that were killed.
    if (entry.path().filename().string().starts_with("image.unfinished-"))
      std::filesystem::remove(entry, ignored);
  }
  const ArchiveWriter trial{image_, kImage};
}

bool DataFolder::load(MutableBytes region, Ledger& ledger) const {
  if (!std::filesystem::exists(image_)) return false;
  ArchiveReader file{image_, kImage};
  if (!ledger.restore(file.next())) file.reject("has no ledger");
  for (std::string_view block; !(block = file.next()).empty();) {
    std::uint64_t offset = UINT64_MAX;
    block.remove_prefix(block.copy(reinterpret_cast<char*>(&offset), sizeof offset));
    if (offset > region.size() || block.size() > region.size() - offset)
      file.reject("reaches past the region");
    std::memcpy(region.data() + offset, block.data(), block.size());
  }
  // After a crash, the cluster would take it for a copy that has every acknowledged write.
  if (ledger.is_member() && (::unlink(image_.c_str()) != 0 || ::fsync(lock_.get()) != 0))
    fail(Errc::kUnavailable, "cannot remove {}: {}", quote(image_), describe_errno(errno));
  return true;
}

void DataFolder::save(Bytes region, const Ledger& ledger) const {
  ArchiveWriter file{image_, kImage};
  file.add(ledger.saved());
  std::string block;
  for (const Extent extent : ledger.handed_out()) {
    const std::uint64_t end = extent.start.offset + extent.size;
    for (std::uint64_t offset = extent.start.offset; offset < end; offset += kMiB) {
      const std::string_view bytes = as_text(region.subspan(offset, std::min(kMiB, end - offset)));
      if (bytes.find_first_not_of('\0') == std::string_view::npos) continue;
      file.add(block.assign(as_text(bytes_of(offset))).append(bytes));
    }
  }
  file.commit();
}

}  // namespace pippin::rdma
