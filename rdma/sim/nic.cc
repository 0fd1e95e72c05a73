#include "rdma/sim/nic.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace pippin::rdma::sim {
namespace {

// RoCE v2 around a payload: 38 bytes of Ethernet with preamble and gap, 20 of IP, 8 of UDP, 12 of
// transport header and 4 of checksum.
constexpr std::size_t kPacketOverhead = 82;
constexpr std::size_t kMtu = 4096;
constexpr std::size_t kAddressHeader = 16;
constexpr std::size_t kAtomicHeader = 28;
constexpr std::size_t kAcknowledgement = 4;

/// Large enough that two busy addresses hardly ever hash to the same lock.
constexpr std::size_t kAddressLocks = 1 << 14;

std::size_t request_size(const Verb& verb) {
  if (verb.is_atomic()) return kAtomicHeader;
  return kAddressHeader + (verb.opcode == Opcode::kWrite ? verb.length : 0);
}

std::size_t response_size(const Verb& verb) {
  return kAcknowledgement + (verb.opcode == Opcode::kWrite ? 0 : verb.length);
}

Duration nanoseconds(double count) { return Duration{std::llround(std::max(count, 0.0))}; }

}  // namespace

// The published latencies include the cost of posting. The model charges that cost to the core, so
// it is subtracted here to avoid counting it twice.
Nic::Nic(const NicFigures& figures)
    : figures_{figures},
      one_way_{nanoseconds((figures.round_trip_ns - figures.doorbell_ns - figures.post_ns) / 2)},
      message_delay_{nanoseconds(figures.message_ns - figures.doorbell_ns - figures.post_ns)},
      outstanding_reads_{static_cast<std::size_t>(figures.outstanding_reads)},
      address_locks_(kAddressLocks) {}

Time Nic::Stage::reserve(Time ready, Picoseconds length) {
  if (ready > free_at_) {
    free_at_ = ready;
    fraction_ = {};
  }
  const Time start = free_at_;
  const auto whole = std::chrono::floor<Duration>(fraction_ += length);
  free_at_ += whole;
  fraction_ -= whole;
  return start;
}

Nic::Picoseconds Nic::wire_time(std::size_t payload) const {
  const std::size_t packets = std::max<std::size_t>(payload / kMtu, 1);
  const auto bits = static_cast<double>(8 * (payload + packets * kPacketOverhead));
  return Picoseconds{static_cast<std::int64_t>(1e3 * bits / figures_.gigabits)};
}

// A full cache replaces a random entry, so the share of hits falls gradually as pairs are added.
Nic::Picoseconds Nic::fetch(CachedPair& pair) {
  if (pair.serial != 0 && cache_[pair.place] == pair.serial) return {};
  pair.serial = ++fetches_;
  if (static_cast<double>(cache_.size()) < figures_.cached_pairs) {
    pair.place = cache_.size();
    cache_.push_back(pair.serial);
    return {};
  }
  pair.place = Random{fetches_}.below(cache_.size());
  cache_[pair.place] = pair.serial;
  return Picoseconds{static_cast<std::int64_t>(1e3 * figures_.pair_miss_ns)};
}

Time Nic::pass_engine(const Verb& verb, CachedPair& pair, Time ready) {
  const double per_us = verb.opcode == Opcode::kRead ? figures_.reads_per_us
                        : verb.is_atomic()           ? figures_.atomics_per_us
                                                     : figures_.writes_per_us;
  return engine_.reserve(ready, interval(per_us) + fetch(pair));
}

Time Nic::send(const Verb& verb, CachedPair& pair, Time now) {
  return link_out_.reserve(pass_engine(verb, pair, now), wire_time(request_size(verb)));
}

Time Nic::receive(const Verb& verb, Time arrival) {
  return link_in_.reserve(arrival, wire_time(response_size(verb)));
}

Time Nic::admit(const Verb& verb, CachedPair& pair, Time now) {
  const Picoseconds on_wire = wire_time(request_size(verb));
  const Time received = link_in_.reserve(now, on_wire) + std::chrono::floor<Duration>(on_wire);
  const Time taken = pass_engine(verb, pair, received);
  if (!verb.is_atomic()) return taken;
  Stage& lock = address_locks_[Random{verb.remote.offset}.below(kAddressLocks)];
  return lock.reserve(taken, interval(figures_.atomics_per_address_per_us));
}

Time Nic::answer(const Verb& verb, Time now) {
  const Picoseconds on_wire = wire_time(response_size(verb));
  return link_out_.reserve(now, on_wire) + std::chrono::floor<Duration>(on_wire) + one_way_;
}

Duration Nic::posting_cost(std::size_t verbs) const {
  return nanoseconds(figures_.doorbell_ns + static_cast<double>(verbs) * figures_.post_ns);
}

}  // namespace pippin::rdma::sim
