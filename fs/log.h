#pragma once

#include "fs/entry.h"
#include "rdma/node_requests.h"

// A client's log is the region of a memory node that the client serves: a header, then a ring of
// frames. A position counts the bytes since the log began. No frame crosses a multiple of
// `kChunkSize`, so the agent can cut the log at those positions without having read it.
namespace pippin::fs {

inline constexpr std::size_t kChunkSize = kMiB;
inline constexpr std::size_t kSmallestLog = 4 * kChunkSize;

struct LogHeader {
  static constexpr std::uint64_t kOffset = rdma::kReservedBytes;
  static constexpr std::uint64_t kRingOffset = kOffset + kBlockSize;
  static constexpr std::uint64_t kMagicAndVersion = 0x01'47'4F'4C'4E'50'49'50;  // "PIPNLOG", 1

  std::uint64_t format;
  std::uint64_t capacity;
  alignas(kCacheLine) std::uint64_t head;  ///< The end of the last whole operation.
  /// Written by the agent. The log before this position is on disk.
  alignas(kCacheLine) std::uint64_t published;
};

/// The header of a frame. The entry follows, and for a `WriteBlock` the block's bytes, each padded
/// to a multiple of this struct's size. A frame without an entry skips the rest of the chunk.
struct LogFrame {
  /// The frame's checksum. A block's bytes are covered by the checksum in their entry instead.
  static std::uint64_t sum_of(std::string_view entry, std::uint64_t position) {
    return hash_of_any(entry, position);
  }

  std::size_t data_offset() const {
    return sizeof(LogFrame) + round_up(entry_size, sizeof(LogFrame));
  }
  std::size_t size() const { return data_offset() + round_up(data_size, sizeof(LogFrame)); }

  std::uint64_t sum;
  std::uint32_t entry_size;
  std::uint32_t data_size;
};

struct LoggedEntry {
  Entry entry;
  std::string_view data;
};

/// Parses the frames of a chunk, or of part of a chunk, that starts at `position`. The returned
/// entries point into `bytes`. Throws `Errc::kCorrupt`, naming the position of the damaged frame.
std::vector<LoggedEntry> parse_log(std::string_view bytes, std::uint64_t position);

/// The client's side of the log.
class LogWriter {
 public:
  static std::uint64_t region_size(std::uint64_t capacity) {
    return LogHeader::kRingOffset + capacity;
  }

  LogWriter(MutableBytes region, std::uint64_t capacity);

  std::uint64_t head() const { return head_; }
  std::uint64_t capacity() const { return capacity_; }
  std::uint64_t published() const;
  std::uint64_t room() const { return capacity_ - (head_ - published()); }

  /// Ensures that the next `bytes` bytes lie in one chunk, and so survive a crash together. It may
  /// skip up to `bytes` bytes of the log to do so.
  void keep_together(std::size_t bytes);

  /// The log must have space for the frame. Returns the position of `data` in the log.
  std::uint64_t append(const Entry& entry, std::string_view data = {});

  /// Makes everything that was appended visible to the agent.
  void commit();

  /// The bytes that were appended at `position`, or nothing if the ring has since wrapped around
  /// over them.
  std::string_view recall(std::uint64_t position, std::size_t size) const {
    return position + capacity_ >= head_ && position % capacity_ + size <= capacity_
               ? as_text({ring_ + position % capacity_, size})
               : std::string_view{};
  }

 private:
  LogHeader& header_;
  std::byte* ring_;
  std::uint64_t capacity_;
  std::uint64_t head_ = 0;
  std::uint64_t offset_ = 0;  // The offset of `head_` in the ring.
};

}  // namespace pippin::fs
