#include "fs/storage/journal.h"

#include <utility>

#include <pippin/runtime/runtime.h>

#include "base/fail.h"
#include "base/hash.h"

namespace pippin::fs {
namespace {

constexpr std::size_t kFrameUnit = 4 * kKiB;

using RecordSize = std::uint32_t;

}  // namespace

std::uint64_t Journal::room_for(std::size_t record_size) {
  return round_up(sizeof(Frame) + sizeof(RecordSize) + record_size, kFrameUnit);
}

Disk::File Journal::file() const {
  return side_ == 0 ? Disk::File::kJournal0 : Disk::File::kJournal1;
}

std::optional<Journal::Kind> Journal::read_frame(std::uint64_t offset, std::string& body) {
  Frame frame{};
  disk_.read(file(), offset, mutable_bytes_of(frame));
  if (frame.size > kLongestFrame || frame.kind < Kind::kStart || frame.kind > Kind::kRecords)
    return std::nullopt;
  body.resize(frame.size);
  disk_.read(file(), offset + sizeof frame, std::as_writable_bytes(std::span{body}));
  const std::uint64_t seed =
      (offset == 0 ? 0 : start_.salt) + offset + static_cast<std::uint32_t>(frame.kind);
  return frame.sum == hash_of(body, seed) ? std::optional{frame.kind} : std::nullopt;
}

void Journal::write_frame(Kind kind, std::string_view body) {
  static constexpr std::array<char, kFrameUnit> kZeros{};
  const std::uint64_t seed =
      (end_ == 0 ? 0 : start_.salt) + end_ + static_cast<std::uint32_t>(kind);
  const Frame frame{hash_of(body, seed), kind, static_cast<std::uint32_t>(body.size())};
  const std::uint64_t end = end_ + sizeof frame + body.size();
  const std::uint64_t next = round_up(end, kFrameUnit);
  if (next > file_size_) fail(Errc::kFull, "{} is full", quote(disk_.path_of(file())));
  disk_.write(file(), std::array<Disk::Piece, 3>{{{end_, as_text(bytes_of(frame))},
                                                  {end_ + sizeof frame, body},
                                                  {end, {kZeros.data(), next - end}}}});
  disk_.flush(file());
  end_ = next;
}

std::optional<Journal::Start> Journal::read_start(unsigned side) {
  side_ = side;
  std::string body;
  if (read_frame(0, body) != Kind::kStart || body.size() != sizeof(Start)) return std::nullopt;
  return load<Start>(reinterpret_cast<const std::byte*>(body.data()));
}

bool Journal::exists() { return read_start(0) || read_start(1); }

bool Journal::has_frame_behind(std::uint64_t offset) {
  std::string window(kLongestFrame + 2 * kFrameUnit, '\0');
  disk_.read(file(), offset, std::as_writable_bytes(std::span{window}));
  std::string body;
  for (std::size_t at = kFrameUnit; at < window.size(); at += kFrameUnit) {
    const Kind kind = load<Frame>(reinterpret_cast<const std::byte*>(&window[at])).kind;
    if (kind > Kind::kStart && kind <= Kind::kRecords && read_frame(offset + at, body)) return true;
  }
  return false;
}

void Journal::report_damage(std::uint64_t offset) const {
  fail(
      Errc::kCorrupt,
      "{} is damaged at byte {}; if it is a replica, start it with its --cluster, which repairs it",
      quote(disk_.path_of(file())), offset);
}

bool Journal::recover_side(unsigned side, Start start, FunctionRef<void(std::string_view)> load,
                           FunctionRef<void(std::string_view)> replay) {
  side_ = side;
  start_ = start;
  std::string checkpoint;
  bool is_sealed = false;
  std::string body;
  for (end_ = kFrameUnit; const std::optional<Kind> kind = read_frame(end_, body);
       end_ += round_up(sizeof(Frame) + body.size(), kFrameUnit)) {
    if (is_sealed != (kind == Kind::kRecords)) report_damage(end_);
    if (kind == Kind::kCheckpoint) checkpoint += body;
    if (kind == Kind::kCheckpointEnd) load(std::exchange(checkpoint, {}));
    is_sealed |= kind == Kind::kCheckpointEnd;
    for (std::string_view rest = kind == Kind::kRecords ? std::string_view{body} : "";
         !rest.empty();) {
      RecordSize size = 0;
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&size), sizeof size));
      if (size > rest.size()) report_damage(end_);
      replay(rest.substr(0, size));
      rest.remove_prefix(size);
    }
  }
  if (has_frame_behind(end_)) report_damage(end_);
  return is_sealed;
}

void Journal::recover(FunctionRef<void(std::string_view)> load,
                      FunctionRef<void(std::string_view)> replay) {
  const std::array starts{read_start(0), read_start(1)};
  const unsigned newer =
      starts[1].value_or(Start{}).generation > starts[0].value_or(Start{}).generation ? 1 : 0;
  end_ = 0;
  for (const unsigned side : {newer, 1 - newer}) {
    if (const std::optional<Start> start = starts.at(side);
        start && recover_side(side, *start, load, replay)) {
      disk_.flush(file());  // The last frame may be only in the page cache so far.
      return;
    }
  }
  side_ = newer;
  report_damage(end_);
}

void Journal::add(std::vector<std::string>& frames, std::string_view record) {
  const auto size = static_cast<RecordSize>(record.size());
  if (frames.empty() || frames.back().size() + sizeof size + size > kLongestFrame)
    frames.emplace_back();
  frames.back().append(as_text(bytes_of(size))).append(record);
}

void Journal::write(const std::vector<std::string>& frames) {
  for (const std::string& body : frames) write_frame(Kind::kRecords, body);
}

void Journal::write_checkpoint(std::string_view bytes) {
  const Disk::File old = file();
  side_ = 1 - side_;
  start_ = {start_.generation + 1, random_word()};
  end_ = 0;
  write_frame(Kind::kStart, as_text(bytes_of(start_)));
  for (std::size_t at = 0; at < bytes.size(); at += kLongestFrame)
    write_frame(Kind::kCheckpoint, bytes.substr(at, kLongestFrame));
  write_frame(Kind::kCheckpointEnd, {});
  // Erase the old file's first frame. Otherwise damage to the new file would make recovery fall
  // back to the old state, unnoticed.
  disk_.write_durably(old, {0, std::string(kFrameUnit, '\0')});
}

}  // namespace pippin::fs
