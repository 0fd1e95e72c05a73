#include "fs/storage/label.h"

#include <algorithm>
#include <utility>

#include <pippin/size.h>

#include "base/fail.h"

namespace pippin::fs {
namespace {

constexpr std::uint64_t kSmallestVolume = kMiB;
constexpr std::uint64_t kLargestVolume = 1024 * kGiB;
constexpr std::uint64_t kBytesOfAPlacedBlock = 20;

std::uint64_t sum_of(Label label) {
  label.sum = 0;
  return hash_of(
      as_text(bytes_of(label))
          .substr(0, label.version == 1 ? offsetof(Label, chain_version) : sizeof label));
}

}  // namespace

std::optional<Label> Label::read(Disk& disk) {
  Label label;
  disk.read(Disk::File::kBlocks, 0, mutable_bytes_of(label));
  if (as_text(bytes_of(label)).find_first_not_of('\0') == std::string_view::npos)
    return std::nullopt;
  const std::string path = quote(disk.path_of(Disk::File::kBlocks));
  if (label.magic != kMagic)
    fail(Errc::kInvalidArgument, "{} is not of a Pippin file system; give another data directory",
         path);
  if (label.version == 0 || label.version > kVersion) {
    fail(Errc::kIncompatible,
         "{} has format {}, and this program reads up to format {}; upgrade it", path,
         label.version, kVersion);
  }
  if (label.sum != sum_of(label))
    fail(Errc::kCorrupt,
         "{} is damaged at byte 0; if it is a replica, start it with an empty data directory",
         path);
  if (std::exchange(label.version, kVersion) == 1) label.chain_version = label.has_diverged = 0;
  return label;
}

void Label::write(Disk& disk) {
  sum = sum_of(*this);
  disk.write_durably(Disk::File::kBlocks, {0, std::string{as_text(bytes_of(*this))}});
}

std::uint32_t Label::blocks_for(std::uint64_t size, Disk& disk) {
  if (size == 0)
    size = std::clamp(round_down(disk.free_bytes() / 4, kMiB), kSmallestVolume, 4 * kGiB);
  if (size < kSmallestVolume || size > kLargestVolume) {
    fail(Errc::kInvalidArgument,
         "a file system cannot have {}; give --size (Options::size) from 1 MiB to 1 TiB",
         format_size(size));
  }
  return static_cast<std::uint32_t>(size / kBlockSize);
}

std::uint64_t Label::weight_limit() const {
  // The upper bound keeps a list of all inodes within one message.
  return std::clamp<std::uint64_t>(blocks * kBlockSize / 24, 2 * kMiB, 480 * kMiB);
}

std::uint64_t Label::journal_size() const {
  return round_up(2 * (weight_limit() + blocks * kBytesOfAPlacedBlock) + 4 * kMiB, kMiB);
}

}  // namespace pippin::fs
