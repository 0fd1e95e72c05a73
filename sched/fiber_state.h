#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <pippin/sched/fiber.h>
#include <pippin/sched/fiber_local.h>

#include "sched/context.h"
#include "sched/stack.h"

namespace pippin::sched {

struct FiberPool;

/// Whom a fiber works for. The program's fibers are cancelled when the runtime stops. A service's
/// fibers outlive the program's.
enum class Role : std::uint8_t { kProgram, kService };

/// What a fiber passes on to the fibers that it spawns, on any core.
struct InheritedAttributes {
  Role role = Role::kProgram;
  Priority priority = Priority::kNormal;
  bool timed = false;  ///< The fiber or an ancestor is inside `with_timeout`.
};

/// What a parked fiber waits for. It lies on that fiber's stack.
struct Wait {
  const WaitKind* kind = nullptr;
  Time deadline = Time::max();
  const void* object = nullptr;
  /// Where to find the fiber that is being waited for, if any.
  FiberState* const* culprit = nullptr;
};

/// The scheduler's state for one fiber. It lies at the top of the fiber's stack, and is pooled
/// together with the stack and its context. The fields that a switch needs come first.
struct alignas(kCacheLine) FiberState {
  /// The bits of `objections`. Any of them sends a fiber that parks down the slow path.
  static constexpr std::uint8_t kCancelled = 1;
  static constexpr std::uint8_t kMustNotPark = 2;
  static constexpr std::uint8_t kHasCanary = 4;
  static constexpr std::uint8_t kInBackground = 8;
  static constexpr std::uint8_t kIsBoosted = 16;
  static constexpr std::uint8_t kInForkedChild = 32;

  static constexpr std::size_t kInlineBodySize = 64;

  FiberState() = default;
  FiberState(FiberPool& origin, const Stack& own, void (*entry)(Context::Transfer))
      : context{{own.bottom, reinterpret_cast<std::byte*>(this)}, entry},
        objections{own.has_guard() ? std::uint8_t{0} : kHasCanary},
        pool{&origin},
        stack{own} {}

  void set_name(std::string_view text) { name.at(text.copy(name.data(), name.size() - 1)) = '\0'; }

  Context context;
  bool parked = false;
  bool cancellable = false;  ///< The fiber is parked, and cancelling wakes it.
  std::uint8_t objections = 0;
  /// Wake-up boosts since the fiber last waited in the run queue.
  std::uint32_t wake_up_boosts = 0;
  const Wait* wait = nullptr;  ///< Also null while the fiber waits inside a service.

  InheritedAttributes inherited;
  bool alive = false;
  bool has_handle = false;
  const Body* body = nullptr;
  void* body_place = nullptr;

  FiberSet* fiber_set = nullptr;  ///< A group's, or `own_set` for a fiber that was given a handle.
  FiberState* previous_sibling = nullptr;
  FiberState* next_sibling = nullptr;
  FiberSet own_set{.keeps_failure = true};
  unsigned exceptions_at_spawn = 0;  ///< The exceptions in flight in the parent at that time.

  CancelScope whole;
  CancelScope* scope = &whole;  ///< The innermost cancel scope.
  Local* locals = nullptr;      ///< The newest fiber-local value, which owns the older ones.

  std::uint64_t number = 0;
  FiberPool* pool = nullptr;
  /// The fiber that the scheduler created before this one, for debuggers.
  FiberState* older = nullptr;
  Stack stack;
  std::array<char, 32> name{};
  alignas(std::max_align_t) std::array<std::byte, kInlineBodySize> inline_body{};
};

}  // namespace pippin::sched
