#include "net/stack/host.h"

#include "base/fail.h"

namespace pippin::net::stack {

PortDirectory::PortDirectory(unsigned cores)
    : words_per_port_{divide_up(cores, kWordBits)},
      bitmaps_{Mapping::of_small_pages(kPorts * words_per_port_ * sizeof(Word))} {}

// Each word is read once, since sockets may be bound and closed meanwhile.
std::optional<unsigned> PortDirectory::pick(std::uint16_t port, std::uint64_t hash) const {
  std::array<std::uint64_t, Host::kMostCores / kWordBits> copy;  // NOLINT(*-init)
  unsigned count = 0;
  for (std::size_t i = 0; i < words_per_port_; ++i) {
    copy[i] = words_of(port)[i].load(std::memory_order_relaxed);
    count += static_cast<unsigned>(std::popcount(copy[i]));
  }
  std::uint64_t skipped = scale_to(hash, count);
  for (unsigned i = 0; i < words_per_port_; ++i) {
    for (std::uint64_t rest = copy[i]; rest != 0; rest &= rest - 1) {
      if (skipped-- == 0) return i * kWordBits + static_cast<unsigned>(std::countr_zero(rest));
    }
  }
  return std::nullopt;
}

std::uint16_t PortDirectory::lock(std::uint16_t port, unsigned core, bool shares, Random& random) {
  constexpr unsigned kFirstFree = 32'768;
  constexpr unsigned kFreeCount = 65'536 - kFirstFree;
  const std::scoped_lock lock{mutex_};
  const std::uint64_t start = random.below(kFreeCount);
  for (unsigned tries = 0; port == 0; ++tries) {
    if (tries == kFreeCount) fail(Errc::kUnavailable, "no port is free; close some sockets");
    const auto candidate = static_cast<std::uint16_t>(kFirstFree + (start + tries) % kFreeCount);
    if (!pick(candidate, 0)) port = candidate;
  }
  if (pick(port, 0) && (!shares || !is_shared_[port] || has(port, core))) {
    fail(Errc::kUnavailable,
         "the address is in use; with share_port, each core may have one socket there");
  }
  is_shared_[port] = shares;
  words_of(port)[core / kWordBits] |= bit_of(core);
  return port;
}

void PortDirectory::release(std::uint16_t port, unsigned core) {
  const std::scoped_lock lock{mutex_};
  words_of(port)[core / kWordBits] &= ~bit_of(core);
}

Host::Host(Settings given, std::unique_ptr<Device> opened, unsigned core_count)
    : settings{std::move(given)},
      device{std::move(opened)},
      cores{core_count},
      rings_{Mapping::of_small_pages(sizeof(NoteRing) * cores * cores)} {}

Host::~Host() {
  for (unsigned from = 0; from < cores; ++from) {
    for (unsigned to = 0; to < cores; ++to) {
      for (NoteRing& notes = ring(from, to); notes.front() != nullptr; notes.pop()) {
        discard(*notes.front(), device->queues_of(0));
      }
    }
  }
}

void discard(const Note& note, Queues& queues) noexcept {
  if (note.frame.handle == nullptr) return;
  note.is_on_heap ? ::operator delete(note.frame.handle) : queues.free(note.frame.handle);
}

}  // namespace pippin::net::stack
