#include "kv/gc/snapshot_file.h"

#include <fmt/chrono.h>

#include <pippin/rpc/serialize.h>

#include "base/fail.h"

namespace pippin::kv {

std::vector<SnapshotHeader::OfStore> describe_stores(HeapClient& client,
                                                     std::span<const CatalogEntry> stores) {
  std::vector<SnapshotHeader::OfStore> all;
  for (const CatalogEntry& store : stores) {
    const Context context{client.connection(), client.heap(), client.counters(), store};
    all.push_back(
        {store.name, std::string{store.index->name}, store.evicts, context.index->capacity()});
  }
  return all;
}

std::string describe_moment(std::uint64_t milliseconds) {
  constexpr std::uint64_t kLatest = 253'402'300'799;  // The end of the year 9999.
  const auto seconds = static_cast<std::time_t>(std::min(milliseconds / 1000, kLatest));
  return fmt::format("{:%Y-%m-%d %H:%M:%S}.{:03} UTC", fmt::gmtime(seconds), milliseconds % 1000);
}

SnapshotWriter::SnapshotWriter(SnapshotFolder& folder, const std::string& name)
    : file_{folder.create(name)} {}

void SnapshotWriter::begin(const SnapshotHeader& header) {
  queue(std::string{as_text(rpc::encode(header))});
}

void SnapshotWriter::add(const Snapshot::Record& record) {
  if (filter && !filter(record)) return;
  add({SnapshotPair::kind_of(record.lock_state), record.store, record.key, record.value,
       record.expiry});
}

void SnapshotWriter::add(const SnapshotPair& pair) {
  const PairHeader header{static_cast<std::uint16_t>(pair.key.size()), pair.store, pair.kind,
                          static_cast<std::uint32_t>(pair.value.size()), pair.expiry};
  block_.append(as_text(bytes_of(header))).append(pair.key).append(pair.value);
  count_ += pair.kind != SnapshotPair::Kind::kArea ? 1 : 0;
  if (block_.size() < kMiB) return;
  queue(std::exchange(block_, {}));
  block_.reserve(kMiB + 4 * kKiB);
  await_queue(256 * kMiB);
}

void SnapshotWriter::queue(std::string block) {
  if (block.empty() || failure_) return;
  queued_bytes_ += block.size();
  queue_.push_back(std::move(block));
  if (queue_.size() > 1) return;
  fiber_.spawn({.name = "snapshot writer"}, [this] {
    try {
      for (; !queue_.empty(); queue_.pop_front(), progress_.wake_all()) {
        file_->add(queue_.front());
        queued_bytes_ -= queue_.front().size();
      }
    } catch (const Error&) {
      failure_ = std::current_exception();
      queued_bytes_ = 0;
      progress_.wake_all();
    }
  });
}

void SnapshotWriter::await_queue(std::uint64_t most_bytes) {
  while (queued_bytes_ > most_bytes) {
    progress_.wait_cancellably();
    sched::Scheduler::here().check_may_park();
  }
  if (failure_) std::rethrow_exception(failure_);
}

void SnapshotWriter::commit() {
  queue(std::exchange(block_, {}));
  await_queue(0);
  file_->commit();
}

SnapshotReader::SnapshotReader(SnapshotFolder& folder, const std::string& name)
    : file_{folder.open(name)} {
  header_.stores.resize(1);
  if (file_->version() == 1) return;
  const std::string_view block = file_->next();
  try {
    header_ = rpc::decode<SnapshotHeader>(std::as_bytes(std::span{block}));
  } catch (const Error&) {
    file_->reject("has no header");
  }
}

std::vector<SnapshotPair> SnapshotReader::next() {
  std::vector<SnapshotPair> pairs;
  for (std::string_view rest = file_->next(); !rest.empty();) {
    if (rest.size() < sizeof(PairHeader)) file_->reject("has half a pair");
    const auto [key_size, store, kind, value_size, expiry] =
        load<PairHeader>(reinterpret_cast<const std::byte*>(rest.data()));
    rest.remove_prefix(sizeof(PairHeader));
    const SnapshotPair head{.kind = kind, .key = {}, .value = {}};
    const bool is_record = kind == SnapshotPair::kind_of(head.lock_state()) &&
                           head.lock_state() <= LockState::kAborted;
    if (key_size > kMaxKeySize ||
        value_size > (head.is_lock_record() ? kMaxRecordValue : kMaxValueSize) ||
        key_size + value_size > rest.size() || expiry > INT64_MAX ||
        (is_record ? store >= header_.stores.size() : kind != SnapshotPair::Kind::kArea)) {
      file_->reject("has a pair that cannot be");
    }
    pairs.push_back(
        {kind, store, rest.substr(0, key_size), rest.substr(key_size, value_size), expiry});
    rest.remove_prefix(key_size + value_size);
  }
  return pairs;
}

void SnapshotReader::load_all(FunctionRef<void(const SnapshotPair&)> load) {
  constexpr std::size_t kMostFibers = 256;
  for (std::vector<SnapshotPair> pairs; !(pairs = next()).empty();) {
    std::size_t taken = 0;
    FiberGroup fibers{OnFailure::kCancelOthers};
    for (std::size_t i = 0; i < std::min(pairs.size(), kMostFibers); ++i) {
      fibers.spawn([&] {
        for (; taken < pairs.size(); sched::Scheduler::here().check_may_park())
          load(pairs[taken++]);
      });
    }
    fibers.join();
  }
}

}  // namespace pippin::kv
