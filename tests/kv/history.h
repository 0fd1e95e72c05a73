#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <pippin/pippin.h>

#include "kv/sync/write.h"

namespace pippin::test {

/// What concurrent calls did to one key, and whether some order of them explains it. For cores that
/// are stepped in one thread, and up to 64 calls.
class History {
 public:
  using Operation = kv::Operation;
  using Value = std::optional<std::string>;

  struct Call {
    Operation operation{};
    std::string argument{};  ///< What it writes; a `modify` appends it.
    int began = 0;
    int ended = 0;
    bool result = false;
    Value seen{};  ///< By a `get` or a `modify`.
  };

  History(std::string key, Value initial) : key_{std::move(key)}, initial_{std::move(initial)} {}

  /// Makes the call with a value that no other has, and records it.
  Value call(const kv::Store& store, Operation operation) {
    Call call{operation, std::to_string(++last_value_) + ",", ++clock_};
    switch (operation) {
      case Operation::kGet: call.seen = store.get(key_); break;
      case Operation::kPut: store.put(key_, call.argument); break;
      case Operation::kUpdate: call.result = store.update(key_, call.argument); break;
      case Operation::kInsert: call.result = store.insert(key_, call.argument); break;
      case Operation::kErase: call.result = store.erase(key_); break;
      case Operation::kModify:
        store.modify(key_, [&](std::optional<std::string_view> old) {
          call.seen = old;
          return call.seen.value_or("") + call.argument;
        });
    }
    call.ended = ++clock_;
    add(call);
    return call.seen;
  }

  void add(const Call& call) { calls_.push_back(call); }

  bool is_linearizable() const {
    std::set<std::pair<std::uint64_t, Value>> dead_ends;
    return explains(0, initial_, dead_ends);
  }

 private:
  /// Returns whether the call's answer fits `value`, which it then changes.
  static bool apply(const Call& call, Value& value) {
    const Value before = value;
    switch (call.operation) {
      case Operation::kGet: return call.seen == before;
      case Operation::kPut: value = call.argument; return true;
      case Operation::kErase: value.reset(); return call.result == before.has_value();
      case Operation::kModify:
        value = before.value_or("") + call.argument;
        return call.seen == before;
      default:
        if (call.result) value = call.argument;
        return call.result == (before.has_value() == (call.operation == Operation::kUpdate));
    }
  }

  bool explains(std::uint64_t done, const Value& value,
                std::set<std::pair<std::uint64_t, Value>>& dead_ends) const {
    // Calls are listed as they ended, so the first that is left bounds which may come next.
    const auto first = static_cast<std::size_t>(std::countr_one(done));
    if (first == calls_.size()) return true;
    if (!dead_ends.emplace(done, value).second) return false;
    for (std::size_t i = first; i < calls_.size(); ++i) {
      if ((done >> i & 1) != 0 || calls_[i].began > calls_[first].ended) continue;
      Value next = value;
      if (apply(calls_[i], next) && explains(done | std::uint64_t{1} << i, next, dead_ends)) {
        return true;
      }
    }
    return false;
  }

  static inline int last_value_ = 0;

  std::string key_;
  Value initial_;
  int clock_ = 0;
  std::vector<Call> calls_;
};

}  // namespace pippin::test
