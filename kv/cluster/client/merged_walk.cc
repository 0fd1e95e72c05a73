#include "kv/cluster/client/merged_walk.h"

#include "sched/parallel_for.h"

namespace pippin::kv::cluster {
namespace {

/// Reads one node from `start` until the walk reaches a position that means the same on every node,
/// and returns that position.
Position read_node(Client& client, const Position& start, std::size_t wanted,
                   FunctionRef<void(const Page::Entry&)> take) {
  const Backend::PageLoan page = client.take_page();
  page->position = start;
  for (;;) {
    client.fill(*page, wanted);
    for (const Page::Entry& entry : page->entries) take(entry);
    if (page->position.is_over || client.catalog_entry().index->is_ordered) return page->position;
    if (const std::optional<std::uint64_t> place = client.index().place_at(page->position))
      return {.number = *place};
  }
}

}  // namespace

Position read_merged_page(const RoutingTable::MapGuard& guard, Page& page, std::size_t wanted) {
  constexpr std::size_t kMostBytesOfValues = 16 * kMiB;
  const Client& any = *guard.clients().front();
  const bool is_ordered = any.catalog_entry().index->is_ordered;
  Position start = page.position;
  if (!is_ordered) start.number = any.index().place_at(start).value_or(0);

  page.clear();
  std::size_t bytes = 0;
  Position end{.is_over = true};
  parallel_for(any.scheduler(), guard.clients().size(), [&](std::size_t node) {
    const auto take = [&](const Page::Entry& entry) {
      const Partition& partition =
          guard.map().partitions[guard.map().partition_of(any.key_of(entry.key))];
      if (!partition.is_led_by(guard.peers()[node]->instance())) return;
      const bool is_alone = partition.copies.size() + partition.learners.size() == 1;
      const bool is_shown = entry.outline && (entry.outline->is_replicated || is_alone) &&
                            (bytes += entry.outline->value.size()) <= kMostBytesOfValues;
      page.add_copy(is_shown ? entry : Page::Entry{entry.key});
    };
    Position own = read_node(*guard.clients()[node], start, is_ordered ? wanted : SIZE_MAX, take);
    if (std::tie(own.is_over, own.from, own.number) < std::tie(end.is_over, end.from, end.number))
      end = std::move(own);
  });

  // The page is complete only up to the position that every node has reached. Keys beyond that
  // position are left for the next page.
  std::erase_if(page.entries, [&](const Page::Entry& entry) {
    if (is_ordered) return !end.is_over && entry.key >= end.from;
    const std::uint64_t place = any.index().place_of(any.key_of(entry.key));
    return place < start.number || (!end.is_over && place >= end.number);
  });
  if (is_ordered) std::ranges::sort(page.entries, {}, &Page::Entry::key);
  return end;
}

}  // namespace pippin::kv::cluster
