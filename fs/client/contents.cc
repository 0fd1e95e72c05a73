#include "fs/client/client.h"

namespace pippin::fs {
namespace {

constexpr std::size_t kLongestOperation = kMiB;

/// A write of up to this size lies in one log chunk, so a crash keeps all of it or none.
constexpr std::size_t kLongestWhole = 64 * kKiB;

/// The most log space that a block takes in addition to its bytes.
constexpr std::size_t kFraming = 96;

}  // namespace

/// Returns the block's valid bytes. If they are not available locally, adds the block to `needs_`
/// and returns an empty view.
std::string_view Client::contents_of(InodeNumber number, std::uint32_t index, const Block& block) {
  if (block.number == 0) return {};
  if (const std::uint64_t position = logged_at(block.number); position != 0) {
    const std::string_view logged = session_.log().recall(position, block.stored);
    if (block.is(logged)) return logged.substr(0, block.valid);
  }
  if (const Bytes area = session_.shared_area(); !area.empty()) {
    const std::string_view shared = as_text(area.subspan(block.number * kBlockSize, block.stored));
    if (block.is(shared)) return shared.substr(0, block.valid);
  }
  const auto fetched = needs_->fetched.find({block.number, block.sum});
  if (fetched == needs_->fetched.end()) {
    needs_->blocks.push_back({number, {index, block}});
    return {};
  }
  if (block.is(fetched->second)) return std::string_view{fetched->second}.substr(0, block.valid);
  throw FileError{
      EIO, fmt::format(
               "block {}, at byte {} of inode {}, is damaged on every replica; see pippin fs check",
               block.number, index * kBlockSize, number)};
}

void Client::fetch_blocks(Needs& needs) {
  std::vector<std::string> found = session_.call(kReadBlocks, ReadBlocks{needs.blocks});
  found.resize(needs.blocks.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Block& block = needs.blocks[i].placed.block;
    needs.fetched[{block.number, block.sum}] = std::move(found[i]);
  }
}

std::size_t Client::read_piece(InodeNumber number, std::uint64_t offset, std::span<char> into) {
  const Inode& file = read(number);
  if (!file.attributes.is_file()) refuse(file.attributes.is_directory() ? EISDIR : EINVAL);
  const std::size_t size =
      std::min(into.size(), file.attributes.size - std::min(offset, file.attributes.size));
  for (std::size_t done = 0; done != size;) {
    const auto index = static_cast<std::uint32_t>((offset + done) / kBlockSize);
    const std::size_t start = (offset + done) % kBlockSize;
    const std::size_t length = std::min(kBlockSize - start, size - done);
    const std::string_view bytes = contents_of(number, index, file.block(index));
    const std::size_t copied = bytes.copy(&into[done], length, std::min(start, bytes.size()));
    std::fill_n(&into[done] + copied, length - copied, '\0');
    done += length;
  }
  if (!needs_->blocks.empty()) lack(Needs::Lack::kBlocks);
  return size;
}

std::size_t Client::read_file(InodeNumber number, std::uint64_t offset, std::span<char> into) {
  for (std::size_t done = 0;;) {
    const std::span<char> piece =
        into.subspan(done, std::min(kLongestOperation, into.size() - done));
    const std::size_t size = atomically([&] { return read_piece(number, offset + done, piece); });
    done += size;
    if (size < piece.size() || done == into.size()) return done;
  }
}

// The log takes only whole blocks, so a write to part of a block is merged with the old contents.
void Client::write_piece(InodeNumber number, std::uint64_t offset, std::string_view bytes) {
  const Inode& file = write(number);
  const std::uint64_t end = offset + bytes.size();
  if (offset > kLargestFile || end > kLargestFile) refuse(EFBIG);
  const auto first = static_cast<std::uint32_t>(offset / kBlockSize);
  const auto count = static_cast<std::uint32_t>(divide_up(end, kBlockSize) - first);
  if (file.block_count() + count > kMostBlocksOfFile) [[unlikely]] {
    std::size_t after = file.block_count();
    for (std::uint32_t i = 0; i < count; ++i) after += file.block(first + i).number == 0 ? 1 : 0;
    if (after > kMostBlocksOfFile) refuse(EFBIG);
  }
  const std::size_t logged = count * (kBlockSize + kFraming);
  need_room(logged + kLongestWhole + 4 * kBlockSize);
  need_reservation({.blocks = count});

  std::array<std::array<char, kBlockSize>, 2> edges;  // NOLINT(*-init)
  const auto contents_for = [&](std::uint32_t index, std::array<char, kBlockSize>& edge) {
    const std::uint64_t start = index * kBlockSize;
    const std::size_t from = std::max(offset, start) - start;
    const std::string_view own = bytes.substr(start + from - offset, kBlockSize - from);
    if (own.size() == kBlockSize) return own;
    const Block old = file.block(index);
    if (from == 0 && own.size() >= old.valid) return own;
    const std::size_t kept = contents_of(number, index, old).copy(edge.data(), kBlockSize);
    if (kept < from) std::fill(edge.data() + kept, edge.data() + from, '\0');
    return std::string_view{edge.data(),
                            std::max(kept, from + own.copy(edge.data() + from, own.size()))};
  };
  const std::string_view front = contents_for(first, edges[0]);
  const std::string_view back = count > 1 ? contents_for(first + count - 1, edges[1]) : front;
  if (!needs_->blocks.empty()) lack(Needs::Lack::kBlocks);

  LogWriter& log = session_.log();
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::string_view data = i == 0           ? front
                                  : i == count - 1 ? back
                                                   : contents_for(first + i, edges[1]);
    const auto size = static_cast<std::uint16_t>(data.size());
    const Block block{reservation_.next_block(), size, size, Block::sum_of(data)};
    const Entry entry{now_, WriteBlock{number, {first + i, block}}};
    apply(entry, *this);
    if (i == 0 && count > 1 && bytes.size() <= kLongestWhole) log.keep_together(logged);
    logged_at(block.number) = log.append(entry, data);
    reservation_.use_block(session_);
  }
}

void Client::write_file(InodeNumber number, std::optional<std::uint64_t> offset,
                        std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += kLongestOperation) {
    repeat([&] {
      write_piece(number, offset ? *offset + done : write(number).attributes.size,
                  bytes.substr(done, kLongestOperation));
    });
  }
}

}  // namespace pippin::fs
