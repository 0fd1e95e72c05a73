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
  std::uint64_t version = kAbsent;  ///< Also once another write of the same batch has changed it.
  bool is_replicated = false;       ///< As `RecordHeader` says.
};

enum class Revision { kKeep, kSet, kRetime, kErase };

/// As `Store::Edit`, for a function that sees and decides all. `expiry` starts as the old one.
using Revise = FunctionRef<Revision(const ValueView& old, std::string& next, Expiry& expiry)>;

/// One call that may change a key. It lives on its caller's stack, but any fiber of the core may
/// carry it out.
struct Write {
  /// Whether its effect and its answer do not depend on the value that it replaces.
  bool is_blind() const { return operation == Operation::kPut || operation == Operation::kUpdate; }

  Key key;
  Operation operation;
  std::string_view value{};
  const Store::Edit* edit = nullptr;
  Expiry expiry = 0;
  std::uint64_t version = 0;       ///< What `kCompareAndSet` expects.
  const Revise* revise = nullptr;  ///< For a `kModify`, in the place of `edit`.

  /// In a cluster: reserves room on the followers for a record of this size, which the call has
  /// computed. It must not park. If it fails, the call changes nothing.
  const FunctionRef<bool(std::size_t, Reserve)>* reserve_copies = nullptr;

  bool answered = false;
  bool result = false;

  /// In a cluster: the call had no effect, because the look-up said `Found::kNeedsAllCopies`.
  bool needs_all_copies = false;
  std::exception_ptr failure{};

  Write* next = nullptr;
  sched::FiberState* fiber = nullptr;  ///< Set while it waits for another fiber.
};

}  // namespace pippin::kv
