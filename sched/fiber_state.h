#pragma once

#include <array>
#include <cstdint>

#include <pippin/sched/fiber.h>

#include "sched/context.h"
#include "sched/stack.h"

namespace pippin::sched {

/// Whether a fiber does the program's work, and is cancelled when the runtime stops, or a
/// service's, and outlives the program's fibers.
enum class Role : std::uint8_t { kProgram, kService };

/// All that the scheduler knows of a fiber. It lies at the top of the fiber's stack, what a switch
/// needs first, and is pooled together with the stack and its context.
struct alignas(kCacheLine) FiberState {
  /// Reasons to look closer before the fiber parks.
  static constexpr std::uint8_t kCancelled = 1;
  static constexpr std::uint8_t kMustNotPark = 2;
  static constexpr std::uint8_t kHasCanary = 4;

  static constexpr std::size_t kInlineBodySize = 64;

  FiberState() = default;
  FiberState(const Stack& own, void (*entry)(Context::Transfer))
      : context{{own.bottom, reinterpret_cast<std::byte*>(this)}, entry},
        objections{own.has_guard() ? std::uint8_t{0} : kHasCanary},
        stack{own} {}

  Context context;
  bool parked = false;
  bool cancellable = false;  ///< Parked such that cancelling wakes it.
  std::uint8_t objections = 0;
  std::uint32_t head_starts = 0;  ///< Since it last stood in the queue.

  Role role = Role::kProgram;
  bool alive = false;
  bool shielded = false;
  bool has_handle = false;
  const Body* body = nullptr;
  void* body_place = nullptr;

  Family* family = nullptr;  ///< A group's, or `own_family` for a fiber that was given a handle.
  FiberState* previous_sibling = nullptr;
  FiberState* next_sibling = nullptr;
  Family own_family;

  std::uint64_t number = 0;
  Stack stack;
  std::array<char, 32> name{};
  alignas(std::max_align_t) std::array<std::byte, kInlineBodySize> inline_body{};
};

}  // namespace pippin::sched
