#include "kv/root.h"

#include <pippin/size.h>

#include "base/fail.h"
#include "rdma/batch.h"

namespace pippin::kv {
namespace {

/// Covers all that a store keeps on a memory node, and the messages of its queues.
constexpr Format kStoreFormat{
    .what = "store", .magic = 0x564B'4E50'4950, .version = 1};  // "PIPNKV"

}  // namespace

rdma::Extent open_area(rdma::Connection& connection, std::string_view name, std::uint64_t size,
                       std::string_view smaller) {
  const rdma::NodeReply reply = connection.ask(
      {.kind = rdma::NodeRequest::Kind::kOpenArea, .size = size, .name = rdma::Name{name}});
  if (reply.found == 0) {
    fail(Errc::kFull,
         "the memory node of {} has no room for the {} of {}; raise --memory (Options::memory), or "
         "ask for {}",
         format_size(connection.membership().region_size), format_size(size), name, smaller);
  }
  return reply.extent;
}

std::uint64_t set_once(rdma::Connection& connection, rdma::RemoteAddress word,
                       std::uint64_t value) {
  const std::uint64_t found = rdma::compare_and_swap(connection, word, 0, value);
  return found != 0 ? found : value;
}

void check_format(rdma::Connection& connection, rdma::RemoteAddress word, const Format& format) {
  constexpr unsigned kMagicBits = 48;
  const std::uint64_t found =
      set_once(connection, word, format.version << kMagicBits | format.magic);
  if (found % (std::uint64_t{1} << kMagicBits) != format.magic) {
    fail(Errc::kCorrupt, "the memory node holds something else than a {}; restart it", format.what);
  }
  if (found >> kMagicBits != format.version) {
    fail(Errc::kIncompatible,
         "the {} has format {} and this client format {}; use the release that created it",
         format.what, found >> kMagicBits, format.version);
  }
}

std::optional<std::string> find_client(rdma::Connection& connection, rdma::ClientId client) {
  const rdma::NodeReply reply =
      connection.ask({.kind = rdma::NodeRequest::Kind::kFindClient, .client = client});
  if (reply.found == 0) return std::nullopt;
  return std::string{reply.process.view()};
}

Root::Root(rdma::Connection& connection)
    : start_{open_area(connection, "kv/root", sizeof(Layout)).start} {
  check_format(connection, start_ + offsetof(Layout, format), kStoreFormat);
  hash_seed_ = set_once(connection, start_ + offsetof(Layout, hash_seed),
                        connection.core().random().next() | 1);
}

}  // namespace pippin::kv
