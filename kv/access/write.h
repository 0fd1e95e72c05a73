#pragma once

#include <exception>
#include <string_view>

#include <pippin/kv/store.h>

#include "kv/format/record.h"
#include "kv/heap/blocks.h"
#include "sched/fiber_state.h"

namespace pippin::kv {

enum class Operation : std::uint8_t {
  kGet,
  kPut,
  kUpdate,
  kInsert,
  kErase,
  kModify,
  kCompareAndSet,
  kExpire
};
inline constexpr std::size_t kOperations = 8;

/// What a key holds.
struct ValueView {
  static ValueView of(RecordView record) {
    const RecordHeader header = record.header();
    return {true, record.value(), record.expiry(), header.version(), header.is_replicated()};
  }

  bool is_present = false;
  std::string_view value{};
  Expiry expiry = 0;
  /// The stored version, even after an earlier write of the same batch has changed the value.
  std::uint64_t version = kAbsent;
  bool is_replicated = false;  ///< As `RecordHeader::is_replicated`.
};

enum class Revision { kKeep, kSet, kRetime, kErase };

/// A more general `Store::Edit`: the function sees the whole `ValueView`, and may keep the key, set
/// it, change its expiry or erase it. `expiry` starts as the old expiry.
using Revise = FunctionRef<Revision(const ValueView& old, std::string& next, Expiry& expiry)>;

/// One call that may change a key. It lives on its caller's stack, but any fiber of the core may
/// carry it out.
struct Write {
  /// Whether the write's effect and result do not depend on the value that it replaces.
  bool is_blind() const { return operation == Operation::kPut || operation == Operation::kUpdate; }

  Key key;
  Operation operation;
  std::string_view value{};
  const Store::Edit* edit = nullptr;
  Expiry expiry = 0;
  std::uint64_t version = 0;       ///< What `kCompareAndSet` expects.
  const Revise* revise = nullptr;  ///< For a `kModify`, instead of `edit`.

  /// In a cluster: reserves memory on the followers, once the write has computed the size of its
  /// new record. The function must not park. If it returns false, the write changes nothing.
  const FunctionRef<bool(std::size_t, Reserve)>* reserve_copies = nullptr;

  bool answered = false;
  bool result = false;

  /// In a cluster: the call had no effect, because the look-up said `Found::kNeedsAllCopies`.
  bool needs_all_copies = false;
  std::exception_ptr failure{};

  Write* next = nullptr;
  /// The caller's fiber, while it waits for another fiber to carry out the write.
  sched::FiberState* fiber = nullptr;
};

}  // namespace pippin::kv
