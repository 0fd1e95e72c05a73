#include "kv/heap/spare_lists.h"

#include "base/fail.h"
#include "kv/backoff.h"
#include "rdma/batch.h"

namespace pippin::kv {

SpareLists::SpareLists(rdma::Connection& connection, const Root& root)
    : connection_{connection},
      root_{root},
      outgoing_{connection.buffers()},
      incoming_{connection.buffers()} {
  // Later there may be no memory to register, and the keeper must go on.
  outgoing_.prepare(kFullManifest.bytes());
  incoming_.prepare(kFullManifest.bytes());
}

std::size_t SpareLists::capacity_of(SizeClass manifest) {
  return (std::min(manifest.bytes(), kFullManifest.bytes()) - sizeof(Header)) / sizeof(Chunk);
}

void SpareLists::push(SizeClass size_class, Chunk manifest, std::span<const Chunk> chunks) {
  const MutableBytes image = outgoing_.prepare(sizeof(Header) + chunks.size_bytes());
  std::ranges::copy(std::as_bytes(chunks), image.begin() + sizeof(Header));

  const rdma::RemoteAddress top = root_.spare_list(size_class);
  for (Header header{rdma::read_word(connection_, top), chunks.size()};;) {
    std::memcpy(image.data(), &header, sizeof header);
    std::uint64_t found = 0;
    rdma::Batch batch{connection_};
    batch.write(manifest.address(), image);
    batch.compare_and_swap(top, header.next, manifest.bits(), found);
    batch.wait();
    if (std::exchange(header.next, found) == found) return;
  }
}

Chunk SpareLists::pop(SizeClass size_class, Allocator& allocator) {
  // Cores that start work together all come here at once.
  constexpr unsigned kMostDoublings = 8;
  const rdma::RemoteAddress top = root_.spare_list(size_class);
  for (unsigned failures = 0;; back_off(connection_.core(), ++failures, kMostDoublings)) {
    const Chunk manifest{rdma::read_word(connection_, top)};
    if (!manifest) return {};
    const std::size_t capacity = capacity_of(manifest.size_class());
    const MutableBytes image = incoming_.prepare(sizeof(Header) + capacity * sizeof(Chunk));
    rdma::read(connection_, manifest.address(), image);
    const auto header = load<Header>(image.data());
    if (header.count > capacity) {
      fail(Errc::kCorrupt, "a list of free memory is damaged; restart the memory node");
    }
    if (rdma::compare_and_swap(connection_, top, manifest.bits(), header.next) != manifest.bits())
      continue;
    for (std::size_t i = 0; i < header.count; ++i) {
      allocator.put(load<Chunk>(&image[sizeof header + i * sizeof(Chunk)]));
    }
    return manifest;
  }
}

std::optional<SizeClass> SpareLists::first_larger_than(SizeClass size_class) {
  const MutableBytes tops = incoming_.prepare(SizeClass::kCount * sizeof(Chunk));
  rdma::read(connection_, root_.spare_list(SizeClass{0}), tops);
  for (std::size_t index = size_class.index() + 1; index < SizeClass::kCount; ++index) {
    if (load<Chunk>(&tops[index * sizeof(Chunk)])) return SizeClass{index};
  }
  return std::nullopt;
}

}  // namespace pippin::kv
