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

/// Whether a fiber does the program's work, and is cancelled when the runtime stops, or a
/// service's, and outlives the program's fibers.
enum class Role : std::uint8_t { kProgram, kService };

/// What a fiber passes on to those that it spawns, on any core.
struct InheritedAttributes {
  Role role = Role::kProgram;
  Priority priority = Priority::kNormal;
  bool timed = false;  ///< It or an ancestor is inside `with_timeout`.
};

/// What a parked fiber waits for. It lies on that fiber's stack.
struct Wait {
  const WaitKind* kind = nullptr;
  Time deadline = Time::max();
  const void* object = nullptr;
  FiberState* const* culprit = nullptr;  ///< Where to find the fiber that it waits for, if any.
};

/// All that the scheduler knows of a fiber. It lies at the top of the fiber's stack, what a switch
/// needs first, and is pooled together with the stack and its context.
struct alignas(kCacheLine) FiberState {
  /// Reasons to look closer before the fiber parks.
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
  bool cancellable = false;  ///< Parked such that cancelling wakes it.
  std::uint8_t objections = 0;
  std::uint32_t wake_up_boosts = 0;  ///< Since it last stood in the queue.
  const Wait* wait = nullptr;        ///< Null also while it waits inside a service.

  InheritedAttributes inherited;
  bool alive = false;
  bool has_handle = false;
  const Body* body = nullptr;
  void* body_place = nullptr;

  FiberSet* fiber_set = nullptr;  ///< A group's, or `own_set` for a fiber that was given a handle.
  FiberState* previous_sibling = nullptr;
  FiberState* next_sibling = nullptr;
  FiberSet own_set{.keeps_failure = true};
  unsigned exceptions_at_spawn = 0;  ///< In flight in its parent.

  CancelScope whole;
  CancelScope* scope = &whole;  ///< The innermost.
  Local* locals = nullptr;      ///< The newest, which owns the others.

  std::uint64_t number = 0;
  FiberPool* pool = nullptr;
  FiberState* older = nullptr;  ///< The one that its scheduler made before, for debuggers.
  Stack stack;
  std::array<char, 32> name{};
  alignas(std::max_align_t) std::array<std::byte, kInlineBodySize> inline_body{};
};

}  // namespace pippin::sched
