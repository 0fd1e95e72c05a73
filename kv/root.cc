#include "kv/root.h"

#include <pippin/size.h>

#include "base/fail.h"
#include "rdma/batch.h"

namespace pippin::kv {
namespace {

constexpr std::uint64_t kMagic = 0x564B'4E50'4950;  // "PIPNKV"
constexpr unsigned kMagicBits = 48;

/// Covers all that a store keeps on a memory node, and the messages of its queues.
constexpr std::uint64_t kFormatVersion = 1;

/// Gives a zero word its first value, and returns the value that it has.
std::uint64_t set_once(rdma::Connection& connection, rdma::RemoteAddress word,
                       std::uint64_t value) {
  const std::uint64_t found = rdma::compare_and_swap(connection, word, 0, value);
  return found != 0 ? found : value;
}

}  // namespace

rdma::Extent open_area(rdma::Connection& connection, std::string_view name, std::uint64_t size) {
  const rdma::NodeReply reply = connection.ask(
      {.kind = rdma::NodeRequest::Kind::kOpenArea, .size = size, .name = rdma::Name{name}});
  if (reply.found == 0) {
    fail(Errc::kFull,
         "the memory node of {} has no room for the {} of {}; raise --memory (Options::memory), or "
         "ask for fewer keys (Options::keys)",
         format_size(connection.membership().region_size), format_size(size), name);
  }
  return reply.extent;
}

Root::Root(rdma::Connection& connection)
    : start_{open_area(connection, "kv/root", sizeof(Layout)).start} {
  constexpr std::uint64_t kFormat = kFormatVersion << kMagicBits | kMagic;
  const std::uint64_t format = set_once(connection, start_ + offsetof(Layout, format), kFormat);
  if (format % (std::uint64_t{1} << kMagicBits) != kMagic) {
    fail(Errc::kCorrupt, "the memory node holds something else than a store; restart it");
  }
  if (format != kFormat) {
    fail(Errc::kIncompatible,
         "the store has format {} and this client format {}; use the release that created it",
         format >> kMagicBits, kFormatVersion);
  }
  hash_seed_ = set_once(connection, start_ + offsetof(Layout, hash_seed),
                        connection.core().random().next() | 1);
}

}  // namespace pippin::kv
