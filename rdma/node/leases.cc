#include "rdma/node/leases.h"

#include <algorithm>

namespace pippin::rdma {

LeaseVerdict Leases::renew(ClientId client, std::uint64_t map_version, Duration length, Time now) {
  if (map_version == 0) drop(client);
  if (map_version == 0 || map_version < map_version_) return LeaseVerdict::kBehind;
  if (map_version > map_version_) {
    map_version_ = map_version;
    current_ = 0;
    end_of_earlier_ = std::max(end_of_earlier_, end_of_current_);
  }
  length = std::clamp(length, Duration{}, kLongest);
  longest_ = std::max(longest_, length);
  drop(client);
  leases_[client.index] = {client, map_version, now + length};
  ++current_;
  next_lapse_ = std::min(next_lapse_, now + length);
  if (now >= next_lapse_) expel_lapsed(now);
  const bool is_open = current_ == leases_.size() && now >= end_of_earlier_;
  return is_open ? LeaseVerdict::kOpen : LeaseVerdict::kWaiting;
}

void Leases::expel_lapsed(Time now) {
  next_lapse_ = Time::max();
  for (const auto& [index, lease] : leases_) {
    if (lease.end > now) {
      next_lapse_ = std::min(next_lapse_, lease.end);
    } else if (expel) {
      expel(lease.client);
    }
  }
}

void Leases::drop(ClientId client) {
  const auto lease = leases_.extract(client.index);
  if (lease && lease.mapped().map_version == map_version_) --current_;
}

void Leases::outlive(ClientId client) {
  const auto lease = leases_.find(client.index);
  if (lease == leases_.end()) return;
  Time& end = lease->second.map_version == map_version_ ? end_of_current_ : end_of_earlier_;
  end = std::max(end, lease->second.end);
  drop(client);
}

void Leases::restore(const Saved& saved, Time now) {
  map_version_ = saved.map_version;
  longest_ = std::clamp(saved.longest, Duration{}, kLongest);
  end_of_earlier_ = now + longest_;
}

}  // namespace pippin::rdma
