#include "testing/history/steps.h"

namespace pippin::check {

Values::Id Values::id_of(std::string_view text) {
  const auto [entry, is_new] = ids_.try_emplace(text, static_cast<Id>(texts_.size()));
  if (is_new) texts_.push_back(text);
  return entry->second;
}

Values::Id Values::id_of_seen(const Value& value) {
  return value ? unsorted_seen_.emplace_back(id_of(*value)) : kAbsent;
}

Values::Id Values::append(Id value, Id suffix) {
  if (value == kUnseen || value == kAny) return value;
  for (const Id id : unsorted_seen_) seen_.insert(texts_[id]);
  unsorted_seen_.clear();
  const std::string text = std::string{texts_[value]}.append(texts_[suffix]);
  const auto longer = seen_.lower_bound(text);
  if (longer == seen_.end() || !longer->starts_with(text)) return kUnseen;
  return id_of(longer->substr(0, text.size()));
}

Step::Step(const Call& call, Values& values) : began{call.began}, ended{call.ended}, call{&call} {
  // Treat an unanswered call as successful. If it failed it had no effect, which is the same as
  // leaving the step out.
  const bool result = call.result || is_optional();
  const auto require_presence = [this](bool present) {
    test = present ? Test::kPresent : Test::kEquals;
  };
  switch (call.operation) {
    case Operation::kGet:
    case Operation::kModify:
      test = Test::kEquals;
      expected = values.id_of_seen(call.seen);
      if (call.operation == Operation::kModify) effect = Effect::kSet;
      break;
    case Operation::kPut: effect = Effect::kSet; break;
    case Operation::kAppend: effect = Effect::kAppend; break;
    case Operation::kUpdate:
    case Operation::kInsert:
    case Operation::kErase:
      require_presence(result != (call.operation == Operation::kInsert));
      if (result) effect = Effect::kSet;
  }
  if (effect != Effect::kNone && call.operation != Operation::kErase) {
    value = values.id_of(call.written);
  }
}

}  // namespace pippin::check
