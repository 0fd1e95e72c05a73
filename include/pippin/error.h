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
  kDenied,               ///< The cluster secret, the user or a file's permissions do not match.
  kIncompatible,         ///< A peer or a stored format is of another version.
  kFull,                 ///< A table, a disk or the memory node has no room. A store is unchanged.
  kTimedOut,             ///< A deadline passed, or another process did not act in time.
  kConnectionLost,       ///< The peer is gone. An operation on a store had no effect.
  /// A write lost its memory node or timed out, and may or may not have taken effect.
  kOutcomeUnknown,
  kCorrupt,      ///< Data failed its checksum, or a message is malformed.
  kInterrupted,  ///< SIGINT or SIGTERM stopped the runtime.
  kCancelled,    ///< The fiber or the promise that owed a result ended without one.
  kNotFound,     ///< There is no such file, method, store or cluster.
  kFailed,       ///< Any other failure, such as a handler's exception that is not an `Error`.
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
