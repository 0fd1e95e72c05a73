#include "kv/format/root.h"

#include <pippin/size.h>

#include "base/fail.h"
#include "rdma/batch.h"

namespace pippin::kv {
namespace {

/// This format version covers everything that a store keeps on a memory node, and the messages of
/// its queues.
constexpr Format kStoreFormat{
    .what = "store", .magic = 0x564B'4E50'4950, .version = 2};  // "PIPNKV"

/// Record versions start at a random number, so that a restarted node, or another node of the
/// cluster, is very unlikely to repeat them. The start is in the lower half of the 53-bit range,
/// which leaves the upper half to count in.
std::uint64_t first_version(rdma::Connection& connection) {
  return connection.core().random().next() >> 12;
}

}  // namespace

rdma::Extent open_area(rdma::Connection& connection, std::string_view name, std::uint64_t size,
                       std::string_view smaller) {
  const rdma::NodeReply reply = connection.ask({.kind = rdma::NodeRequest::Kind::kOpenArea,
                                                .size = size,
                                                .spare = reserve_of(connection),
                                                .name = rdma::Name{name}});
  if (reply.found == 0) {
    throw NoRoomForArea{fmt::format("the memory node of {} has no room for the {} of {}; raise "
                                    "--memory (Options::memory), or "
                                    "ask for {}",
                                    format_size(connection.membership().region_size),
                                    format_size(size), name, smaller),
                        name, size};
  }
  return reply.extent;
}

std::vector<Area> list_areas(rdma::Connection& connection, rdma::RemoteAddress end) {
  std::vector<Area> areas;
  for (std::uint64_t from = 0;; from = areas.back().extent.start.offset + 1) {
    const rdma::NodeReply next =
        connection.ask({.kind = rdma::NodeRequest::Kind::kNextArea, .offset = from});
    if (next.found == 0 || next.extent.start >= end) return areas;
    areas.push_back({std::string{next.process.view()}, next.extent});
  }
}

std::uint64_t set_once(rdma::Connection& connection, rdma::RemoteAddress word,
                       std::uint64_t value) {
  const std::uint64_t found = rdma::compare_and_swap(connection, word, 0, value);
  return found != 0 ? found : value;
}

void raise_word(rdma::Connection& connection, rdma::RemoteAddress word, std::uint64_t value) {
  for (std::uint64_t seen = 0; seen < value;) {
    const std::uint64_t found = rdma::compare_and_swap(connection, word, seen, value);
    seen = found == seen ? value : found;
  }
}

void check_format(rdma::Connection& connection, rdma::RemoteAddress word, const Format& format) {
  constexpr unsigned kMagicBits = 48;
  const std::uint64_t own = format.version << kMagicBits | format.magic;
  const std::uint64_t found = set_once(connection, word, own);
  if (found % (std::uint64_t{1} << kMagicBits) != format.magic) {
    fail(Errc::kCorrupt, "the memory node holds something else than a {}; restart it", format.what);
  }
  if (found > own) {
    fail(Errc::kIncompatible,
         "the {} has format {} and this client format {}; use the release that created it",
         format.what, found >> kMagicBits, format.version);
  }
  if (found != own) rdma::compare_and_swap(connection, word, found, own);
}

std::optional<std::string> find_client(rdma::Connection& connection, rdma::ClientId client) {
  const rdma::NodeReply reply =
      connection.ask({.kind = rdma::NodeRequest::Kind::kFindClient, .client = client});
  if (reply.found == 0) return std::nullopt;
  return std::string{reply.process.view()};
}

std::array<Root::Table, 2> Root::tables_for(const rdma::Connection& connection) {
  const std::uint64_t region = std::bit_floor(connection.membership().region_size);
  return {{{"kv/change-log", std::min(region / 256, 8 * kMiB)},
           {"kv/erasures", std::min(region / 512, 8 * kMiB)}}};
}

Root::Root(rdma::Connection& connection, const StoreClock* clock)
    : start_{open_area(connection, "kv/root", sizeof(Layout)).start},
      own_clock_{connection.scheduler()},
      clock_{clock != nullptr ? *clock : own_clock_} {
  check_format(connection, start_ + offsetof(Layout, format), kStoreFormat);
  Random& random = connection.core().random();
  hash_seed_ = set_once(connection, start_ + offsetof(Layout, hash_seed), random.next() | 1);
  history_ = set_once(connection, start_ + offsetof(Layout, history), random.next() | 1);
  set_once(connection, next_version(), first_version(connection));
  change_log_ = open_table(connection, 0);
  erasure_stamps_ = open_table(connection, 1);
  if (clock == nullptr) own_clock_.follow(connection);
}

// Falls back on a small table in the root if the node is too full for the area. The node's
// unallocated memory never grows, so all clients of one run of the node choose the same table.
rdma::Extent Root::open_table(rdma::Connection& connection, std::size_t number) const {
  constexpr std::size_t kSmall = sizeof(Layout::small_tables) / 2;
  const auto [name, size] = tables_for(connection).at(number);
  const rdma::NodeReply reply = connection.ask(
      {.kind = rdma::NodeRequest::Kind::kOpenArea, .size = size, .name = rdma::Name{name}});
  if (reply.found != 0) return reply.extent;
  return {start_ + offsetof(Layout, small_tables) + number * kSmall, kSmall};
}

void Root::begin_history(rdma::Connection& connection) {
  history_ = connection.core().random().next() | 1;
  const std::uint64_t version = first_version(connection);
  rdma::Batch batch{connection};
  batch.write(start_ + offsetof(Layout, history), bytes_of(history_));
  batch.write(next_version(), bytes_of(version));
  batch.wait_until_visible();
}

}  // namespace pippin::kv
