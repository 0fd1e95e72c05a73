#include "net/stack/host.h"

#include "base/fail.h"

namespace pippin::net::stack {

std::uint16_t PortDirectory::lock(std::uint16_t port, unsigned core, bool shares, Random& random) {
  constexpr unsigned kFirstFree = 32'768;
  constexpr unsigned kFreeCount = 65'536 - kFirstFree;
  const std::scoped_lock lock{mutex_};
  const std::uint64_t start = random.below(kFreeCount);
  for (unsigned tries = 0; port == 0; ++tries) {
    if (tries == kFreeCount) fail(Errc::kUnavailable, "no port is free; close some sockets");
    const auto candidate = static_cast<std::uint16_t>(kFirstFree + (start + tries) % kFreeCount);
    if (cores_on(candidate) == 0) port = candidate;
  }
  const Cores own = Cores{1} << core;
  if (cores_on(port) != 0 && (!shares || !is_shared_[port] || (cores_on(port) & own) != 0)) {
    fail(Errc::kUnavailable,
         "the address is in use; with share_port, each core may have one socket there");
  }
  is_shared_[port] = shares;
  cores_[port] |= own;
  return port;
}

void PortDirectory::release(std::uint16_t port, unsigned core) {
  const std::scoped_lock lock{mutex_};
  cores_[port] &= ~(Cores{1} << core);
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
