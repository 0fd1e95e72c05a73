#include "base/files/archive.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "base/fail.h"
#include "base/file_descriptor.h"
#include "base/hash.h"

namespace pippin {
namespace {

struct BlockHeader {
  std::uint64_t size;
  std::uint64_t sum;
};

}  // namespace

ArchiveWriter::ArchiveWriter(std::string path, const ArchiveKind& kind)
    : path_{std::move(path)}, draft_path_{path_ + ".unfinished-XXXXXX"} {
  std::error_code ignored;
  const std::filesystem::file_status old = std::filesystem::status(path_, ignored);
  if (std::filesystem::exists(old) && !std::filesystem::is_regular_file(old))
    fail(Errc::kInvalidArgument, "{} is no regular file, and cannot be replaced", quote(path_));
  const int fd = ::mkostemp(draft_path_.data(), O_CLOEXEC);
  check(fd >= 0);
  file_.reset(::fdopen(fd, "wb"));
  if (!file_) die("there is no memory for a file's buffer");
  write(kind.magic);
  write(as_text(bytes_of(kind.version)));
}

ArchiveWriter::~ArchiveWriter() {
  if (file_) ::unlink(draft_path_.c_str());
}

void ArchiveWriter::add(std::string_view block) {
  require(block.size() <= kLongestArchiveBlock, "a block is too long for an archive");
  if (!block.empty()) add_block(block);
}

void ArchiveWriter::add_block(std::string_view block) {
  sum_ = hash_of_any(block, sum_);
  write(as_text(bytes_of(BlockHeader{block.size(), sum_})));
  write(block);
}

void ArchiveWriter::commit() {
  add_block("");
  check(std::fflush(file_.get()) == 0 && ::fsync(::fileno(file_.get())) == 0 &&
        std::rename(draft_path_.c_str(), path_.c_str()) == 0);
  file_.reset();
  const std::string folder = std::filesystem::absolute(path_).parent_path();
  const FileDescriptor names{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  check(names && ::fsync(names.get()) == 0);
}

void ArchiveWriter::write(std::string_view bytes) {
  check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void ArchiveWriter::check(bool has_succeeded) const {
  if (has_succeeded) return;
  fail(errno == ENOSPC ? Errc::kFull : Errc::kUnavailable, "cannot write {}: {}", quote(path_),
       describe_errno(errno));
}

ArchiveReader::ArchiveReader(std::string path, const ArchiveKind& kind)
    : path_{std::move(path)}, file_{std::fopen(path_.c_str(), "rbe")} {
  if (!file_)
    fail(Errc::kInvalidArgument, "cannot read {}: {}", quote(path_), describe_errno(errno));
  std::array<std::uint64_t, 2> header{};
  if (!read(mutable_bytes_of(header)) || as_text(bytes_of(header[0])) != kind.magic)
    fail(Errc::kInvalidArgument, "{} is not {}", quote(path_), kind.name);
  if (header[1] == 0 || header[1] > kind.version) {
    fail(Errc::kIncompatible, "{} has version {} of the format, and this release reads up to {}",
         quote(path_), header[1], kind.version);
  }
  version_ = header[1];
}

std::string_view ArchiveReader::next() {
  block_start_ = static_cast<std::uint64_t>(::ftello(file_.get()));
  BlockHeader header{};
  if (!read(mutable_bytes_of(header))) reject("is cut short");
  if (header.size > kLongestArchiveBlock) reject("is damaged");
  // Grow the buffer only as data arrives, so that a damaged size cannot cause a huge allocation.
  std::size_t done = 0;
  do {
    block_.resize(std::min(header.size, std::max({2 * done, block_.size(), 64 * kKiB})));
    if (!read(std::as_writable_bytes(std::span{block_}).subspan(done)))
      reject("is cut short, or damaged,");
    done = block_.size();
  } while (done != header.size);
  sum_ = hash_of_any(block_, sum_);
  if (sum_ != header.sum) reject("is damaged");
  if (block_.empty() && std::fgetc(file_.get()) != EOF) reject("goes on past its end");
  return block_;
}

void ArchiveReader::reject(std::string_view fault) const {
  fail(Errc::kCorrupt, "{} {} in the block at byte {}; use another copy", quote(path_), fault,
       block_start_);
}

bool ArchiveReader::read(MutableBytes into) {
  const std::size_t size = std::fread(into.data(), 1, into.size(), file_.get());
  if (std::ferror(file_.get()) != 0)
    fail(Errc::kInvalidArgument, "cannot read {}: {}", quote(path_), describe_errno(errno));
  return size == into.size();
}

}  // namespace pippin
