#include "rdma/node/image.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/files/archive.h"
#include "base/files/data_folder.h"
#include "base/random.h"

namespace pippin::rdma {
namespace {

/// The first block is the node state. Every other block is an offset, followed by the region's
/// bytes from that offset. In version 1, no area lies inside the heap.
constexpr ArchiveKind kImage{"PIPNNODE", 2, "the image of a memory node"};
constexpr std::string_view kImageFile = "image";

/// The label file has a single block, a `FolderLabel`. Every run writes it when it starts.
constexpr ArchiveKind kFolderLabel{"PIPNLABL", 1, "the label of a memory node"};
constexpr std::string_view kLabelFile = "label";

struct FolderLabel {
  std::uint64_t folder = 0;
  std::uint64_t first_token = 0;
};

}  // namespace

DataFolder::DataFolder(std::string path)
    : path_{std::move(path)}, lock_{lock_data_folder(path_, "give each memory node its own")} {
  std::error_code ignored;
  // Remove the temporary files of saves that were killed midway.
  for (const auto& entry : std::filesystem::directory_iterator{path_}) {
    const std::string name = entry.path().filename().string();
    const auto is_of = [&](std::string_view file) { return name.starts_with(file); };
    if (name.find(".unfinished-") != std::string::npos &&
        std::ranges::any_of(std::array{kImageFile, kLabelFile, kCheckpointFile}, is_of)) {
      std::filesystem::remove(entry, ignored);
    }
  }
}

bool DataFolder::has(std::string_view file) const {
  std::error_code error;
  const bool exists = std::filesystem::exists(path_of(file), error);
  if (error) fail(Errc::kUnavailable, "cannot read {}: {}", quote(path_of(file)), error.message());
  return exists;
}

NodeStart DataFolder::load(MutableBytes region, NodeState& node_state) const {
  FolderLabel label{entropy() | 1};
  if (has(kLabelFile)) {
    ArchiveReader file{path_of(kLabelFile), kFolderLabel};
    const std::string_view block = file.next();
    if (block.size() != sizeof label) file.reject("has no label");
    std::memcpy(&label, block.data(), sizeof label);
  }
  NodeStart start{.has_crashed = label.first_token != 0 && !has(kImageFile),
                  .folder = label.folder};
  if (has(kImageFile)) {
    start.image = NodeStart::Image::kCurrent;
    load_image(kImageFile, region, node_state, start);
  } else if (has(kOldImageFile) && !has(kCheckpointFile)) {
    start.image = NodeStart::Image::kStale;
    load_image(kOldImageFile, region, node_state, start);
  }
  node_state.follow_run(label.first_token, start.has_crashed);
  label.first_token = node_state.first_token();
  ArchiveWriter file{path_of(kLabelFile), kFolderLabel};
  file.add(as_text(bytes_of(label)));
  file.commit();
  return start;
}

void DataFolder::load_image(std::string_view name, MutableBytes region, NodeState& node_state,
                            NodeStart& start) const {
  ArchiveReader file{path_of(name), kImage};
  // Loading an image leads to removing the checkpoint, which is safe only if the checkpoint comes
  // from the run that saved the image. Any other checkpoint may hold newer data.
  if (has(kCheckpointFile) &&
      (file.version() == 1 || std::filesystem::last_write_time(path_of(kCheckpointFile)) >
                                  std::filesystem::last_write_time(path_of(name)))) {
    fail(Errc::kInvalidArgument,
         "{} and {} are of different runs, as after a start of an earlier release; move away the "
         "one that you do not want",
         quote(path_of(name)), quote(path_of(kCheckpointFile)));
  }
  if (!node_state.restore(file.next(), start.image == NodeStart::Image::kCurrent))
    file.reject("has no state of a node");
  for (std::string_view block; !(block = file.next()).empty();) {
    std::uint64_t offset = UINT64_MAX;
    block.remove_prefix(block.copy(reinterpret_cast<char*>(&offset), sizeof offset));
    if (offset > region.size() || block.size() > region.size() - offset)
      file.reject("reaches past the region");
    std::memcpy(region.data() + offset, block.data(), block.size());
  }
  start.saved_at = std::chrono::file_clock::to_sys(std::filesystem::last_write_time(path_of(name)))
                       .time_since_epoch();
}

// The checkpoint is removed before the image is renamed, so a checkpoint found next to the old
// image is always the newer of the two, even after a crash.
void DataFolder::begin_run() const {
  if (!has(kImageFile)) return;
  const bool is_done =
      (::unlink(path_of(kCheckpointFile).c_str()) == 0 || errno == ENOENT) &&
      ::fsync(lock_.get()) == 0 &&
      std::rename(path_of(kImageFile).c_str(), path_of(kOldImageFile).c_str()) == 0 &&
      ::fsync(lock_.get()) == 0;
  if (!is_done)
    fail(Errc::kUnavailable, "cannot change {}: {}", quote(path_), describe_errno(errno));
}

void DataFolder::save(Bytes region, const NodeState& node_state) const {
  ArchiveWriter file{path_of(kImageFile), kImage};
  file.add(node_state.saved());
  std::string block;
  for (const Extent extent : node_state.handed_out()) {
    const std::uint64_t end = extent.start.offset + extent.size;
    for (std::uint64_t offset = extent.start.offset; offset < end; offset += kMiB) {
      const std::string_view bytes = as_text(region.subspan(offset, std::min(kMiB, end - offset)));
      if (bytes.find_first_not_of('\0') == std::string_view::npos) continue;
      file.add(block.assign(as_text(bytes_of(offset))).append(bytes));
    }
  }
  file.commit();
  std::error_code ignored;
  for (const std::string_view outdated : {kOldImageFile, kCheckpointFile})
    std::filesystem::remove(path_of(outdated), ignored);
}

}  // namespace pippin::rdma
