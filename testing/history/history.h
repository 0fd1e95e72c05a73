#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <string>

namespace pippin::check {

/// What a key holds, if it is present.
using Value = std::optional<std::string>;

/// A timestamp from any increasing counter, such as nanoseconds. If one call ends at the moment
/// that another begins, the two count as concurrent.
using Moment = std::int64_t;

/// The end of a call whose outcome is unknown: it may take effect at any later time, or never.
inline constexpr Moment kUnanswered = std::numeric_limits<Moment>::max();

enum class Operation : std::uint8_t { kGet, kPut, kUpdate, kInsert, kErase, kModify, kAppend };

/// One operation on one key. A call that is known to have failed without effect is left out.
struct Call {
  std::uint64_t client = 0;
  Operation operation{};
  bool result = true;  ///< Of `kUpdate`, `kInsert` and `kErase`.
  std::string key{};
  Value seen{};           ///< The value that `kGet` or `kModify` read.
  std::string written{};  ///< For `kAppend`, what is added.
  Moment began = 0;
  Moment ended = kUnanswered;
  std::size_t line = 0;  ///< The call's line in the history file.
};

struct History {
  /// What every key holds before the first call.
  enum class Start {
    kAbsent,
    kEmpty,
    kUnknown,  ///< Absent, or a value that no call writes.
  };

  static constexpr std::size_t kMaxCalls = 30'000'000;

  Start start = Start::kAbsent;
  std::deque<Call> calls{};

  /// Which of a run's processes recorded this history. The histories of all the processes must be
  /// checked together.
  std::int64_t process = 0;
  std::int64_t processes = 1;
};

}  // namespace pippin::check
