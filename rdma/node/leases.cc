#include "rdma/node/leases.h"

#include <algorithm>

namespace pippin::rdma {

LeaseVerdict Leases::renew(ClientId client, std::uint64_t epoch, Duration length, Time now) {
  if (epoch == 0) drop(client);
  if (epoch == 0 || epoch < epoch_) return LeaseVerdict::kBehind;
  if (epoch > epoch_) {
    epoch_ = epoch;
    current_ = 0;
    end_of_earlier_ = std::max(end_of_earlier_, end_of_current_);
  }
  length = std::clamp(length, Duration{}, kLongest);
  longest_ = std::max(longest_, length);
  drop(client);
  leases_[client.index] = {client, epoch, now + length};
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
  if (lease && lease.mapped().epoch == epoch_) --current_;
}

void Leases::outlive(ClientId client) {
  const auto lease = leases_.find(client.index);
  if (lease == leases_.end()) return;
  Time& end = lease->second.epoch == epoch_ ? end_of_current_ : end_of_earlier_;
  end = std::max(end, lease->second.end);
  drop(client);
}

void Leases::restore(const Saved& saved, Time now) {
  epoch_ = saved.epoch;
  longest_ = std::clamp(saved.longest, Duration{}, kLongest);
  end_of_earlier_ = now + longest_;
}

}  // namespace pippin::rdma
