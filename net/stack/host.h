#pragma once

#include <atomic>
#include <bitset>
#include <mutex>
#include <optional>

#include "base/mapping.h"
#include "base/random.h"
#include "base/spsc_ring.h"
#include "net/stack/device.h"

namespace pippin::net::stack {

/// A message between two cores of the stack.
struct Note {
  enum class Kind : std::uint8_t {
    kFragment,   ///< `frame` is a fragment for the receiving core to reassemble.
    kDatagram,   ///< `frame` is only the payload, from `ip` and `from_port` to `port`.
    kTransmit,   ///< The receiving core is to send `frame` on the device's `port`.
    kNeighbour,  ///< `ip` is at `mac`. `port` is 1 if it sent an ARP request for our address.
  };

  Kind kind{};
  bool is_on_heap = false;
  std::uint16_t port = 0;
  std::uint16_t from_port = 0;
  Mac mac{};
  Ip ip = 0;
  Frame frame{};
};

/// Which cores have a socket on each UDP port. Only binding and closing write it.
class PortDirectory {
 public:
  explicit PortDirectory(unsigned cores);

  /// Binds `port` for `core`, choosing a free port if it is 0, and returns it. Throws
  /// `Errc::kUnavailable`.
  std::uint16_t lock(std::uint16_t port, unsigned core, bool shares, Random& random);
  void release(std::uint16_t port, unsigned core);

  bool has(std::uint16_t port, unsigned core) const {
    return (words_of(port)[core / kWordBits].load(std::memory_order_relaxed) & bit_of(core)) != 0;
  }

  /// The one of the port's cores that `hash` selects, if the port has any.
  std::optional<unsigned> pick(std::uint16_t port, std::uint64_t hash) const;

 private:
  using Word = std::atomic<std::uint64_t>;
  static constexpr unsigned kWordBits = 64;
  static constexpr std::size_t kPorts = 65'536;

  static std::uint64_t bit_of(unsigned core) { return std::uint64_t{1} << core % kWordBits; }
  std::span<Word> words_of(std::uint16_t port) const {
    return {reinterpret_cast<Word*>(bitmaps_.data()) + port * words_per_port_, words_per_port_};
  }

  std::mutex mutex_;
  std::size_t words_per_port_;
  Mapping bitmaps_;
  std::bitset<kPorts> is_shared_;
};

/// What the cores of a stack have in common. It lasts as long as their runtime.
class Host {
 public:
  static constexpr unsigned kMostCores = 512;
  using NoteRing = SpscRing<Note, kRingSize>;

  Host(Settings given, std::unique_ptr<Device> opened, unsigned core_count);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  NoteRing& ring(unsigned from, unsigned to) const {
    return reinterpret_cast<NoteRing*>(rings_.data())[to * cores + from];
  }

  /// Sends a note to another core. Returns false if the ring to that core is full.
  bool tell(unsigned from, unsigned to, const Note& note) const {
    Note* const place = ring(from, to).vacancy();
    if (place == nullptr) return false;
    *place = note;
    ring(from, to).push();
    return true;
  }

  /// The port for all ARP traffic with a neighbor, so that the neighbor sees only one of our MAC
  /// addresses.
  unsigned port_facing(Ip neighbour) const {
    return __builtin_bswap32(neighbour) % static_cast<unsigned>(device->ports.size());
  }

  const Settings settings;
  const std::unique_ptr<Device> device;
  const unsigned cores;
  PortDirectory directory{cores};
  /// How many stopping cores have flushed their outgoing frames.
  std::atomic<unsigned> drained_cores = 0;

 private:
  Mapping rings_;
};

/// Frees the buffer of a note, if it has one.
void discard(const Note& note, Queues& queues) noexcept;

/// The same for every packet of a flow.
inline std::uint64_t flow_hash(Ip peer, std::uint16_t peer_port, std::uint16_t own_port) {
  return Random{std::uint64_t{peer} << 32 | std::uint32_t{peer_port} << 16 | own_port}.next();
}

}  // namespace pippin::net::stack
