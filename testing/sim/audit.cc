#include "testing/sim/audit.h"

#include <algorithm>

#include "kv/format/queue_words.h"
#include "kv/gc/inspection.h"

namespace pippin::sim {
namespace {

kv::Inspection inspect_soundly(kv::Client& client) {
  kv::Inspection report = kv::Inspection::of(client.connection(), client.heap(), /*verifies=*/true);
  if (report.fault_count != 0) fail(Errc::kCorrupt, "{}", report.faults.front());
  return report;
}

std::uint64_t read_slack(kv::Client& client) {
  client.heap().reclaimer().await_grace();
  return rdma::read_word(client.connection(), client.heap().root().slack());
}

}  // namespace

Audit::Audit(rdma::sim::MemoryNode& node, Tally& tally, bool poisons)
    : node_{node}, tally_{tally}, poisons_{poisons} {
  node.observers().push_back(this);
}

void Audit::follow(kv::Client& client) {
  client.heap().watch_frees([this](rdma::Extent freed) {
    ++tally_.counts[Tally::kFreedChunks];
    if (poisons_)
      std::ranges::fill(node_.region().subspan(freed.start.offset, freed.size), std::byte{1});
  });
}

void Audit::on_request(rdma::sim::Link& /*asker*/, const rdma::NodeRequest& request,
                       const rdma::NodeReply& reply) {
  if (request.name.view() == "kv/queues") queues_ = reply.extent;
  if (request.name.view() == "kv/epochs") epochs_ = reply.extent;
}

// No client may WRITE over another's epoch announcement: a CAS by a third client, which removes a
// dead client's announcement, could undo the WRITE. That race is too narrow for a campaign to hit,
// so the rule is checked instead of its outcome.
void Audit::on_effect(rdma::sim::Link& /*sender*/, const rdma::Verb& verb) {
  const std::uint64_t offset = verb.remote.offset;
  if (offset - epochs_.start.offset >= epochs_.size) return;
  const auto now = load<std::uint64_t>(&node_.region()[offset]);
  const std::uint64_t before = std::exchange(announcements_[offset], now);
  const bool is_same_incarnation = static_cast<std::uint16_t>(before ^ now) == 0;
  if (before != 0 && now != 0 && !is_same_incarnation) has_replaced_an_announcement_ = true;
}

void Audit::check_accounting(kv::Client& client) const {
  if (has_replaced_an_announcement_)
    fail(Errc::kCorrupt, "a client has written over another client's announcement");
  const kv::Inspection report = inspect_soundly(client);
  if (has_lost_a_client_) return;
  for (std::uint64_t at = 0; at < queues_.size / 2; at += sizeof(kv::QueueCounter)) {
    if (load<kv::QueueCounter>(&node_.region()[queues_.start.offset + at]).length() != 0) {
      fail(Errc::kCorrupt,
           "a writer has left itself as a queue's tail, so the next must wait out a time-out");
    }
  }
  // The remaining checks do not hold after a garbage collection, which makes the count of bytes
  // that clients hold inexact, nor on a nearly full node, where there may be no memory to thaw a
  // frozen slot.
  if (rdma::read_word(client.connection(), client.heap().root().collection()) != 0 ||
      report.untouched_bytes < 64 * kKiB)
    return;
  for (const kv::Inspection::OfStore& store : report.stores) {
    if (store.intents != 0) fail(Errc::kCorrupt, "a transaction has left an intent behind");
  }
  if (const std::uint64_t held = read_slack(client); held != report.unlisted_bytes()) {
    fail(Errc::kCorrupt,
         "memory has leaked, or has two owners: {} bytes are not in use, and the clients held {}",
         report.unlisted_bytes(), held);
  }
}

void Audit::check_recovery(kv::Client& client) const {
  client.compact();
  const kv::Inspection report = inspect_soundly(client);
  for (const kv::Inspection::OfStore& store : report.stores) {
    const bool keeps_nodes = store.index == "tree" && store.index_bytes != 0 &&
                             !has_lost_a_client_ && report.untouched_bytes >= 64 * kKiB;
    if (store.keys == 0 && !keeps_nodes) continue;
    fail(Errc::kCorrupt, "the erased store {} has {} keys, and an index of {} bytes",
         quote(store.name), store.keys, store.index_bytes);
  }
  // Allow a margin: the collector keeps the unused part of the memory that it allocated for moving
  // records.
  if (report.unlisted_bytes() > read_slack(client) + 2 * kKiB) {
    fail(Errc::kCorrupt, "a collection has left {} bytes leaked", report.unlisted_bytes());
  }
}

}  // namespace pippin::sim
