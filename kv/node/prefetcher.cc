#include "kv/node/prefetcher.h"

#include "kv/access/write_step.h"

namespace pippin::kv {

void Prefetcher::start(std::span<const Step> steps) {
  require(steps.size() <= kMostSteps, "too many steps to prefetch");
  plans_.clear();
  keys_.clear();
  step_of_key_.clear();
  guesses_.clear();
  confirmed_end_ = 0;
  for (const Step& step : steps) {
    Plan& plan = plans_.emplace_back();
    if (step.use == Use::kNone || step.key.size() > kMaxKeySize) continue;
    plan.use = step.use;
    plan.key = static_cast<std::uint32_t>(keys_.size());
    keys_.emplace_back(step.key, client_.catalog_entry().hash_seed);
    step_of_key_.push_back(static_cast<std::uint32_t>(plans_.size() - 1));
  }

  client_.connection().scheduler().yield_if_due();
  const Pin pin{client_.heap().reclaimer()};
  epoch_ = pin.epoch();
  generation_ = client_.heap().reclaimer().generation();
  client_.context().index->guess(client_.connection(), keys_, guesses_);
  read_records(pin);
}

/// How many bytes of the guessed record to read. 0 if the record is not worth reading, or cannot be
/// the key's.
[[gnu::always_inline]] inline std::size_t Prefetcher::bytes_needed(
    const Index::Guess& guess) const {
  const SlotWord word = guess.seen.word;
  if (!word.is_plain() && (!word.expires() || word.is_frozen())) return 0;
  const std::size_t size = word.chunk().size();
  const std::size_t head = round_up(record_size(keys_[guess.key].text.size(), 0), SizeClass::kUnit);
  if (size < head) return 0;
  if (plans_[step_of_key_[guess.key]].use != Use::kRead) return head;
  return size <= RecordCopy::kLongestGuess ? size : 0;
}

/// Reads a word of each chunk that a new record is likely to get, so that the CPU cache misses
/// overlap. Otherwise each write would wait for its own miss.
void Prefetcher::warm_chunks(rdma::Batch& batch) {
  std::size_t writes = 0;
  for (const Index::Guess& guess : guesses_) {
    Plan& plan = plans_[step_of_key_[guess.key]];
    if (plan.use != Use::kOverwrite || guess.bytes == 0) continue;
    if (const Chunk chunk = client_.heap().peek(guess.seen.word.chunk().size_class(), writes++))
      batch.read(chunk.address(), mutable_bytes_of(plan.word_now));
  }
}

void Prefetcher::read_records(const Pin& pin) {
  std::size_t total = 0;
  for (Index::Guess& guess : guesses_)
    total += guess.bytes = static_cast<std::uint32_t>(bytes_needed(guess));
  const MutableBytes all = records_.prepare(total);

  rdma::Batch batch{client_.connection()};
  std::byte* next = all.data();
  for (const Index::Guess& guess : guesses_) {
    if (guess.bytes != 0) batch.read(guess.seen.word.chunk().address(), {next, guess.bytes});
    next += guess.bytes;
  }
  if (client_.connection().traits().is_local) warm_chunks(batch);
  if (keys_.size() >= Index::kKeysWorthADoorbell) batch.hurry();
  batch.wait();

  next = all.data();
  for (const Index::Guess& guess : guesses_) {
    const std::byte* const record = std::exchange(next, next + guess.bytes);
    const Key& key = keys_[guess.key];
    if (guess.bytes == 0 || !same_text(key.text, RecordView{record}.key())) continue;
    Plan& plan = plans_[step_of_key_[guess.key]];
    if (plan.use == Use::kOther) {
      client_.context().addresses.remember(key, guess.seen, pin, generation_);
    } else if (plan.use != Use::kRead ||
               RecordView{record}.is_sound(guess.seen.word.chunk(), key.hash)) {
      plan.record = record;
      plan.seen = guess.seen;
    }
  }
}

std::size_t Prefetcher::confirm_run(std::size_t first) {
  std::size_t end = first;
  while (end < plans_.size() && plans_[end].use == Use::kRead && plans_[end].record != nullptr)
    ++end;
  if (end == first) return first;
  {
    const Pin pin{client_.heap().reclaimer()};
    if (!is_fresh(pin)) return first;
    rdma::Batch batch{client_.connection()};
    for (Plan& plan : std::span{plans_}.subspan(first, end - first))
      batch.read(plan.seen.slot, mutable_bytes_of(plan.word_now));
    batch.hurry();
    batch.wait();
  }

  for (confirmed_end_ = first; confirmed_end_ != end; ++confirmed_end_) {
    Plan& plan = plans_[confirmed_end_];
    if (plan.word_now != plan.seen.word.bits() ||
        (plan.seen.word.expires() &&
         client_.clock().has_passed(RecordView{plan.record}.expiry()))) {
      plan.record = nullptr;
      break;
    }
    client_.note_use(keys_[plan.key], 0);
  }
  client_.count_calls(Operation::kGet, confirmed_end_ - first);
  return confirmed_end_;
}

bool Prefetcher::overwrite(std::size_t step, std::string_view value, Expiry expiry) {
  const Plan& plan = plans_[step];
  if (plan.record == nullptr) return false;
  const Key& key = keys_[plan.key];
  const RecordContents contents{key, value, plan.seen.word.is_plain(), expiry};
  client_.note_use(key, contents.size());

  WriteStep write{client_.context(), key};
  if (!is_fresh(write.pin()) || !write.draft(contents)) return false;
  write.assume(plan.seen);

  // A write that loses here is never absorbed. The winner may have come before the caller's
  // previous step, and this write must take effect after that step.
  if (write.commit(WriteStep::Mode::kHurried) != WriteStep::Result::kCommitted) {
    ++client_.counters().cas_failures;
    return false;
  }
  client_.note_expiry(expiry);
  client_.count_calls(Operation::kPut, 1);
  return true;
}

}  // namespace pippin::kv
