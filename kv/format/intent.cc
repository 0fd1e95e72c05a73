#include "kv/format/intent.h"

namespace pippin::kv {

Intent Intent::read(rdma::Connection& connection, SlotWord word) {
  const SlotSnapshot seen{{}, word};
  RecordCopies copies{connection};
  copies.fetch({&seen, 1}, RecordCopies::kLongestHead + 2 * sizeof(Intent));
  if (copies[0].size() > copies.bytes_of(0).size() || copies[0].value().size() != sizeof(Intent)) {
    fail(Errc::kCorrupt, "a transaction's intent at offset {} is damaged; restart the memory node",
         word.chunk().address().offset);
  }
  return load<Intent>(&copies.bytes_of(0)[copies[0].value_offset()]);
}

SlotWord Intent::outcome(rdma::Connection& connection, std::uint64_t status) const {
  if (status == kAborted) return old;
  return SlotWord{rdma::read_word(connection, Chunk{status}.address() + number * sizeof(SlotWord))};
}

}  // namespace pippin::kv
