#include "fs/log.h"

#include <atomic>

#include <pippin/rpc/serialize.h>

#include "base/fail.h"

namespace pippin::fs {

std::vector<LoggedEntry> parse_log(std::string_view bytes, std::uint64_t position) {
  std::vector<LoggedEntry> entries;
  const auto check = [&](bool holds) {
    if (!holds)
      fail(Errc::kCorrupt, "the entry at byte {} of the client's log is damaged", position);
  };
  while (!bytes.empty()) {
    check(bytes.size() >= sizeof(LogFrame));
    const auto frame = load<LogFrame>(reinterpret_cast<const std::byte*>(bytes.data()));
    check(frame.size() <= bytes.size());
    const std::string_view encoded = bytes.substr(sizeof frame, frame.entry_size);
    check(frame.sum == LogFrame::sum_of(encoded, position));
    if (encoded.empty()) break;
    const LoggedEntry& logged =
        entries.emplace_back(LoggedEntry{rpc::decode<Entry>(std::as_bytes(std::span{encoded})),
                                         bytes.substr(frame.data_offset(), frame.data_size)});
    const auto* const write = std::get_if<WriteBlock>(&logged.entry.change);
    check(write != nullptr ? write->placed.block.is(logged.data) : logged.data.empty());
    bytes.remove_prefix(frame.size());
    position += frame.size();
  }
  return entries;
}

LogWriter::LogWriter(MutableBytes region, std::uint64_t capacity)
    : header_{*new(&region[LogHeader::kOffset])
                  LogHeader{LogHeader::kMagicAndVersion, capacity, 0, 0}},
      ring_{&region[LogHeader::kRingOffset]},
      capacity_{capacity} {}

std::uint64_t LogWriter::published() const {
  return std::atomic_ref{header_.published}.load(std::memory_order_acquire);
}

void LogWriter::keep_together(std::size_t bytes) {
  const std::size_t left = kChunkSize - head_ % kChunkSize;
  if (bytes <= left) return;
  const LogFrame skip{LogFrame::sum_of({}, head_), 0, 0};
  std::memcpy(ring_ + offset_, &skip, sizeof skip);
  head_ += left;
  offset_ = head_ % capacity_;
}

std::uint64_t LogWriter::append(const Entry& entry, std::string_view data) {
  LogFrame frame{0, static_cast<std::uint32_t>(rpc::encoded_size(entry)),
                 static_cast<std::uint32_t>(data.size())};
  keep_together(frame.size());
  std::byte* const start = ring_ + offset_;
  frame.sum = LogFrame::sum_of(
      as_text(rpc::encode(entry, {start + sizeof frame, frame.entry_size})), head_);
  std::memcpy(start, &frame, sizeof frame);
  data.copy(reinterpret_cast<char*>(start + frame.data_offset()), data.size());
  offset_ += frame.size();
  if (offset_ == capacity_) offset_ = 0;
  return std::exchange(head_, head_ + frame.size()) + frame.data_offset();
}

void LogWriter::commit() { std::atomic_ref{header_.head}.store(head_, std::memory_order_release); }

}  // namespace pippin::fs
