#include "apps/ycsb/driver/inserts.h"

#include <algorithm>
#include <limits>

namespace pippin::ycsb {

Inserts::Inserts(std::uint64_t first, unsigned cores) : next_{first}, floors_(cores) {
  for (Counter& floor : floors_) floor.value = first;
}

std::uint64_t Inserts::existing() const {
  std::uint64_t lowest = std::numeric_limits<std::uint64_t>::max();
  for (const Counter& floor : floors_) lowest = std::min(lowest, floor.value.load());
  return lowest;
}

Inserts::Lane::Lane(Inserts& inserts, unsigned core)
    : next_{inserts.next_.value}, floor_{inserts.floors_[core].value}, young_first_{floor_} {}

void Inserts::Lane::publish() {
  if (unfinished_[young_ ^ 1] != 0) return;
  const std::uint64_t next = next_.load();
  floor_.store(unfinished_[young_] == 0 ? next : young_first_, std::memory_order_release);
  young_ ^= 1;
  young_first_ = next;
}

std::uint64_t Inserts::Lane::take(std::uint64_t count) {
  unfinished_[young_] += count;
  return next_.fetch_add(count);
}

}  // namespace pippin::ycsb
