#include "kv/access/batch_lookup.h"

namespace pippin::kv {

void BatchLookup::run(const Pin& /*pin*/, Search search, RecordCopy::Needed needed) {
  const rdma::Connection& connection = context_.connection;
  const bool borrows = needed == RecordCopy::Needed::kWhilePinned && connection.is_mapped() &&
                       connection.traits().is_embedded;
  bool is_thorough = search == Search::kAllAtOnce;
  for (rdma::Buffer& buffer : records_) {
    guesses_.clear();
    is_thorough = context_.index->guess(context_.connection, lookups_, is_thorough, guesses_);
    const std::size_t found = borrows ? borrow_records() : copy_records(buffer);
    if (found == lookups_.size() || std::exchange(is_thorough, true)) return;
  }
}

[[gnu::always_inline]] inline bool BatchLookup::accept(const Index::Guess& guess,
                                                       const std::byte* record) {
  Lookup& lookup = lookups_[guess.lookup];
  if (lookup.state == Lookup::State::kFound ||
      !same_text(lookup.key.text, RecordView{record}.key())) [[unlikely]]
    return false;
  lookup.state = Lookup::State::kFound;
  lookup.seen.slot = guess.seen.slot;
  lookup.seen.word = guess.seen.word;
  lookup.record = record;
  return true;
}

std::size_t BatchLookup::borrow_records() {
  rdma::Connection& connection = context_.connection;
  std::size_t found = 0;
  for (const Index::Guess& guess : guesses_) {
    const Chunk chunk = guess.seen.word.chunk();
    const std::size_t size = chunk.size();
    const std::byte* const record =
        connection.target_of(rdma::Opcode::kRead, chunk.address(), size);
    if (size < record_size(lookups_[guess.lookup].key.text.size(), 0)) [[unlikely]]
      continue;
    found += accept(guess, record) ? 1 : 0;
    if (size > 2 * kCacheLine && lookups_[guess.lookup].part == Part::kWhole)
      connection.warm(chunk.address(), size);
  }
  connection.scheduler().prefetches().issue();
  connection.check_access();
  return found;
}

std::size_t BatchLookup::copy_records(rdma::Buffer& buffer) {
  // Past this, only the keys of further records are read.
  constexpr std::size_t kMostBytes = 512 * kKiB;
  std::size_t total = 0;
  for (Index::Guess& guess : guesses_) {
    Lookup& lookup = lookups_[guess.lookup];
    const std::size_t size = guess.seen.word.chunk().size();
    if ((size > RecordCopy::kLongestGuess || total > kMostBytes) && lookup.part == Part::kWhole)
        [[unlikely]]
      lookup.part = Part::kHeader;
    total += guess.bytes = static_cast<std::uint32_t>(
        RecordCopy::bytes_to_read(guess.seen.word, lookup.key, lookup.part));
  }

  rdma::Connection& connection = context_.connection;
  std::byte* const copies = buffer.prepare(total).data();
  std::byte* next = copies;
  rdma::Batch batch{connection};
  for (const Index::Guess& guess : guesses_) {
    if (guess.bytes == 0) continue;
    const rdma::RemoteAddress address = guess.seen.word.chunk().address();
    const MutableBytes copy{std::exchange(next, next + guess.bytes), guess.bytes};
    if (connection.is_mapped() && total <= guesses_.size() * 2 * kCacheLine) {
      rdma::cpu::read(connection.target_of(rdma::Opcode::kRead, address, copy.size()), copy);
    } else {
      batch.read(address, copy);
    }
  }
  batch.hurry();
  batch.wait();
  if (connection.is_mapped()) connection.check_access();

  std::size_t found = 0;
  next = copies;
  for (const Index::Guess& guess : guesses_) {
    if (guess.bytes != 0) found += accept(guess, std::exchange(next, next + guess.bytes)) ? 1 : 0;
  }
  return found;
}

}  // namespace pippin::kv
