#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace pippin {

/// The kinds of failure that a program may want to tell apart.
enum class Errc {
  kInvalidArgument = 1,  ///< Malformed input, or a size past a documented limit.
  kMisuse,               ///< A call that is not allowed where or when it was made.
  kUnavailable,          ///< The machine, a device or a peer cannot give what was asked for.
  kDenied,               ///< The cluster secret or the user does not match.
  kIncompatible,         ///< A peer or a stored format is of another version.
  kFull,                 ///< The index or the memory node has no room. Nothing was changed.
  kTimedOut,             ///< Another process did not act in time.
  kConnectionLost,       ///< The memory node is gone. The operation had no effect.
  kOutcomeUnknown,       ///< The memory node went away while a write was committing.
  kCorrupt,              ///< Stored data failed its checksum.
  kInterrupted,          ///< SIGINT or SIGTERM stopped the runtime.
};

/// Makes `error.code() == Errc::kFull` work.
std::error_code make_error_code(Errc code) noexcept;

/// Every failure that Pippin throws. The message names the cause and the remedy.
class Error : public std::system_error {
 public:
  Error(Errc code, const std::string& message);

  /// The message as it was given, without the suffix that `std::system_error` adds.
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // A string that can be copied without throwing.
};

}  // namespace pippin

template <>
struct std::is_error_code_enum<pippin::Errc> : std::true_type {};
