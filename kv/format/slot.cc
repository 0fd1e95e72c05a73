#include "kv/format/slot.h"

#include <array>

namespace pippin::kv {

void freeze(rdma::Connection& connection, rdma::RemoteAddress first, std::span<SlotWord> words) {
  const sched::PriorityBoost priority_boost{connection.scheduler()};
  std::array<std::uint64_t, 128> found{};
  for (std::size_t start = 0; start < words.size(); start += found.size()) {
    const std::span<SlotWord> some =
        words.subspan(start, std::min(found.size(), words.size() - start));
    while (!std::ranges::all_of(some, &SlotWord::is_frozen)) {
      rdma::Batch batch{connection};
      for (std::size_t i = 0; i < some.size(); ++i) {
        if (some[i].is_frozen()) continue;
        batch.compare_and_swap(first + (start + i) * sizeof(SlotWord), some[i].bits(),
                               some[i].frozen().bits(), found[i]);
      }
      batch.wait();
      for (std::size_t i = 0; i < some.size(); ++i) {
        if (some[i].is_frozen()) continue;
        some[i] = found[i] == some[i].bits() ? some[i].frozen() : SlotWord{found[i]};
      }
    }
  }
  for (SlotWord& word : words) word = word.thawed();
}

}  // namespace pippin::kv
