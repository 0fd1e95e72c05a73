#include "fs/storage/payload.h"

#include <lz4.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/fail.h"

namespace pippin::fs {

Payload::Payload(const Wire& wire) : placements_{wire.placements} {
  for (const auto [block, size] : placements_) size_ += std::min<std::size_t>(size, kBlockSize);
  (wire.is_packed ? packed_ : plain_) = wire.bytes;
  const auto is_sound = [](Placement each) { return each.block != 0 && each.size <= kBlockSize; };
  if (size_ > kChunkSize || !std::ranges::all_of(placements_, is_sound) ||
      (!wire.is_packed && !is_unpacked()))
    fail(Errc::kCorrupt, "another agent has sent blocks that cannot be");
}

Payload Payload::coalesce(std::span<const LoggedEntry> entries) {
  struct Future {
    std::uint64_t least_size = UINT64_MAX;
    std::unordered_set<std::uint32_t> overwritten;
  };
  std::unordered_map<InodeNumber, Future> futures;
  std::vector<std::pair<std::uint32_t, std::string_view>> lasting;
  std::size_t size = 0;
  for (const LoggedEntry& logged : std::views::reverse(entries)) {
    const auto& change = logged.entry.change;
    if (const auto* const forget = std::get_if<Forget>(&change))
      futures[forget->inode].least_size = 0;
    if (const auto* const alter = std::get_if<Alter>(&change); alter != nullptr && alter->size) {
      std::uint64_t& least = futures[alter->inode].least_size;
      least = std::min(least, *alter->size);
    }
    const auto* const write = std::get_if<WriteBlock>(&change);
    if (write == nullptr) continue;
    Future& future = futures[write->inode];
    if (write->placed.index * kBlockSize >= future.least_size ||
        !future.overwritten.insert(write->placed.index).second)
      continue;
    lasting.emplace_back(write->placed.block.number, logged.data);
    size += logged.data.size();
  }

  Payload payload;
  payload.plain_.reserve(size);
  for (const auto& [block, bytes] : std::views::reverse(lasting)) payload.add(block, bytes);
  return payload;
}

void Payload::add(std::uint32_t block, std::string_view bytes) {
  placements_.push_back({block, static_cast<std::uint16_t>(bytes.size())});
  plain_ += bytes;
  size_ += bytes.size();
}

bool Payload::pack() {
  packed_.resize(size_ - size_ / 8);  // LZ4 gives up if its output does not fit into this.
  packed_.resize(static_cast<std::size_t>(LZ4_compress_default(
      plain_.data(), packed_.data(), static_cast<int>(size_), static_cast<int>(packed_.size()))));
  return !packed_.empty();
}

void Payload::unpack() {
  std::string plain(size_, '\0');
  const int size = static_cast<int>(size_);
  if (LZ4_decompress_safe(packed_.data(), plain.data(), static_cast<int>(packed_.size()), size) !=
      size)
    fail(Errc::kCorrupt, "another agent has sent blocks that cannot be decompressed");
  plain_ = std::move(plain);
}

// Pads to whole blocks, which spares the kernel a read and lets adjacent blocks be written in one
// system call.
void Payload::write_to(Disk& disk) const {
  static constexpr std::array<char, kBlockSize> kPadding{};
  std::vector<Disk::Piece> pieces;
  std::string_view rest = plain_;
  for (const auto [block, size] : placements_) {
    pieces.push_back({block * kBlockSize, rest.substr(0, size)});
    if (size != kBlockSize)
      pieces.push_back({block * kBlockSize + size, {kPadding.data(), kBlockSize - size}});
    rest.remove_prefix(size);
  }
  if (!pieces.empty()) disk.write(Disk::File::kBlocks, pieces);
}

}  // namespace pippin::fs
