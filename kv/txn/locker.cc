#include "kv/txn/locker.h"

namespace pippin::kv {

// No pin protects the chunk, and it may even be on another node. The record counts only if it has
// the key and the version, and matches its checksum.
std::optional<Locker::Seen> Locker::read_replaced(rdma::Connection& connection, const Key& key,
                                                  const StampEntry& entry) {
  const rdma::Extent place = entry.previous_chunk().extent();
  if (place.size < record_size(key.text.size(), 0) ||
      place.start.offset + place.size > connection.membership().region_size)
    return std::nullopt;
  rdma::Buffer buffer{connection.buffers()};
  rdma::read(connection, place.start, buffer.prepare(place.size));
  const RecordView record{buffer.data()};
  if (record.header().version() != entry.previous_version() ||
      !record.is_sound(entry.previous_chunk(), key.hash) || record.key() != key.text)
    return std::nullopt;
  return Seen{entry.previous_version(), std::string{record.value()}, record.expiry()};
}

}  // namespace pippin::kv
