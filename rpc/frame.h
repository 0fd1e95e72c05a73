#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <pippin/rpc/serialize.h>
#include <pippin/rpc/wire/exchange.h>

#include "base/bytes.h"

// What the two ends of a connection send each other. The structs are the wire format.
namespace pippin::rpc {

using wire::MessageBuffer;
using wire::Outgoing;
using wire::Signature;

/// A small message follows its header. A large one comes later, in slices, between other frames.
inline constexpr std::size_t kLargestSmall = 64 * kKiB;
inline constexpr std::size_t kLargestSlice = 256 * kKiB;

/// The bytes of large requests that a connection may have in flight.
inline constexpr std::size_t kLargeWindow = 2 * kMaxMessageSize;

inline constexpr unsigned kMostCalls = 65'536;

enum class Kind : std::uint8_t {
  kDirectory = 1,  ///< The server's first frame.
  /// Spends a credit. Exactly one `kResponse` or `kFailure` answers it and returns the credit.
  kRequest,
  kResponse,
  kFailure,  ///< Also ends a large response that is not complete.
  kCancel,   ///< Also ends a large request that is not complete.
  kSlice,
  kGoodbye,  ///< Asks the client to close, once its calls in flight are answered.
};

struct Header {
  bool is_large() const { return size > kLargestSmall; }

  /// How much of `kLargeWindow` a request takes.
  std::size_t weight() const { return is_large() ? size : 0; }

  Kind kind{};
  std::uint8_t spare = 0;
  std::uint16_t call = 0;  ///< Below the directory's `max_calls`.
  std::uint32_t size = 0;
  std::uint32_t method = 0;      ///< Of a request: the method's position in the directory.
  std::uint32_t timeout_ms = 0;  ///< Of a request.
};

struct Directory {
  struct Entry {
    std::string name;
    std::string request;
    std::string response;
  };

  std::uint32_t max_calls = 0;
  std::vector<Entry> methods;
};

struct Failure {
  static constexpr std::size_t kLongestMessage = 4 * kKiB;

  /// The code with which the server reports that a call's deadline passed while it was serving it.
  static constexpr Errc kOutOfTime{};

  std::uint16_t code = 0;  ///< An `Errc`.
  std::string_view message;
};

}  // namespace pippin::rpc
