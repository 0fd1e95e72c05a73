#pragma once

#include <exception>
#include <string_view>

#include <pippin/kv/store.h>

#include "kv/heap/record.h"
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
  std::uint64_t version = 0;  ///< What `kCompareAndSet` expects.

  bool answered = false;
  bool result = false;
  std::exception_ptr failure{};

  Write* next = nullptr;
  sched::FiberState* fiber = nullptr;  ///< Set while it waits for another fiber.
};

}  // namespace pippin::kv
