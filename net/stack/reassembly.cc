#include "net/stack/reassembly.h"

#include <algorithm>

namespace pippin::net::stack {

std::optional<Packet> Reassembly::add(const IpPacket& fragment, Time now) {
  const auto partial = find_or_begin(fragment.header, now);
  std::optional<Packet> whole;
  if (const Verdict fault = fit(*partial, fragment)) {
    ++counters_[*fault];
  } else if (partial->has_end && partial->bytes == partial->payload.bytes().size()) {
    whole = std::move(partial->payload);
  } else {
    return std::nullopt;
  }
  partials_.erase(partial);
  return whole;
}

void Reassembly::expire(Time now) {
  for (; !partials_.empty() && now - partials_.front().began > kLifetime; partials_.pop_front()) {
    ++counters_[Drop::kIncomplete];
  }
}

std::list<Reassembly::Partial>::iterator Reassembly::find_or_begin(const IpHeader& header,
                                                                   Time now) {
  const auto found = std::ranges::find_if(partials_, [&](const Partial& partial) {
    const IpHeader& seen = partial.first_seen;
    return seen.id.get() == header.id.get() && seen.from == header.from && seen.to == header.to &&
           seen.protocol == header.protocol;
  });
  if (found != partials_.end()) return found;
  if (partials_.size() == kMostDatagrams) {
    partials_.pop_front();
    ++counters_[Drop::kIncomplete];
  }
  return partials_.insert(partials_.end(), Partial{header, now});
}

Verdict Reassembly::fit(Partial& partial, const IpPacket& fragment) {
  const std::size_t start = fragment.header.offset();
  const std::size_t end = start + fragment.payload.size();
  const std::size_t reach = partial.payload.bytes().size();
  const bool is_last = !fragment.header.has_more();
  if ((partial.has_end && end > reach) || (is_last && end < reach)) return Drop::kOverlap;
  for (std::size_t unit = start / 8; unit < divide_up(end, 8); ++unit) {
    if (partial.has_unit[unit]) return Drop::kOverlap;
    partial.has_unit[unit] = true;
  }
  if (end > reach) {
    // The first resize grows the capacity to a power of two, so that not every fragment
    // reallocates. The second sets the real size.
    const std::size_t size = std::min(std::bit_ceil(end), IpHeader::kLargestPayload);
    partial.payload.resize(size);
    partial.payload.resize(end);
  }
  std::ranges::copy(fragment.payload, partial.payload.bytes().subspan(start).begin());
  partial.bytes += fragment.payload.size();
  partial.has_end |= is_last;
  return {};
}

}  // namespace pippin::net::stack
