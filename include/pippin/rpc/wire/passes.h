#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include <pippin/rpc/wire/reflect.h>

namespace pippin::rpc {

inline constexpr std::size_t kMaxMessageSize = std::size_t{64} * 1024 * 1024 + 64 * 1024;

/// How deeply sequences and pointers may nest.
inline constexpr unsigned kMaxDepth = 100;

inline constexpr std::size_t kMaxAlignment = 4096;

}  // namespace pippin::rpc

// Encoding measures a value and then writes it; decoding checks the bytes and then loads them. So
// only the first pass of each can fail, and it has changed nothing by then.
namespace pippin::rpc::wire {

static_assert(std::endian::native == std::endian::little, "numbers travel as they lie in memory");

/// Every count and size on the wire.
using Length = std::uint32_t;

enum class Fault {
  kTooLarge,
  kTooDeep,
  kValueless,
  kTruncated,
  kOverlong,
  kWrongLength,
  kBadFlag,
  kBadAlternative,
  kMisaligned,
  kExpands,
};

/// Each throws an `Error`. `at` is an offset in the message, and `number` is the offending value.
[[noreturn, gnu::cold]] void refuse_to_encode(Fault fault, std::size_t number = 0);
[[noreturn, gnu::cold]] void refuse_to_decode(Fault fault, std::size_t at, std::size_t number = 0);

/// `memcpy`, for `kLongRun` bytes or more.
inline constexpr std::size_t kLongRun = 2048;
void copy_long_run(std::byte* to, const std::byte* from, std::size_t size);

/// How many bytes of padding lead from `offset` to a multiple of `alignment`.
constexpr std::size_t fill_at(std::size_t offset, std::size_t alignment) {
  return -offset & (alignment - 1);
}

template <class T>
T peek(const std::byte* in) {
  T value;
  std::memcpy(&value, in, sizeof value);
  return value;
}

template <class T>
std::byte* put(T value, std::byte* out) {
  std::memcpy(out, &value, sizeof value);
  return out + sizeof value;
}

struct Extent {
  void add_run(std::size_t bytes) {
    size += bytes;
    if (bytes >= copy_below) gathered += bytes;
  }

  void descend() {
    if (++depth > kMaxDepth) refuse_to_encode(Fault::kTooDeep);
    if (size > kMaxMessageSize) refuse_to_encode(Fault::kTooLarge, size);
  }

  /// The size of the buffer that writing needs.
  std::size_t copied() const { return size - gathered; }

  std::size_t copy_below = SIZE_MAX;  ///< Above 0.
  std::size_t size = 0;
  std::size_t gathered = 0;  ///< At least this many bytes are sent in place, without a copy.
  unsigned depth = 0;
};

/// The state of the write pass. The output position is passed as an argument instead, so that it
/// stays in a register.
class Writer {
 public:
  using Pieces = std::vector<std::span<const std::byte>>;

  /// Copies everything, to `start`.
  explicit Writer(std::byte* start) : origin_{address_of(start)} {}

  /// Leaves runs of `copy_below` bytes and more where they are. The bytes from `unlisted` to
  /// `start` are written already, and become part of the first piece.
  Writer(std::byte* start, std::size_t copy_below, Pieces& pieces, const std::byte* unlisted)
      : origin_{address_of(start)},
        copy_below_{copy_below},
        pieces_{&pieces},
        unlisted_{unlisted} {}

  std::size_t offset_of(const std::byte* out) const { return address_of(out) - origin_; }

  [[gnu::always_inline]] std::byte* add_run(const void* data, std::size_t size, std::byte* out) {
    const auto* const from = static_cast<const std::byte*>(data);
    if (size >= copy_below_ && pieces_ != nullptr) [[unlikely]]
      return point_at(from, size, out);
    // For 16 to 32 bytes, copying two overlapping halves costs less than a call to `memcpy`.
    constexpr std::size_t kHalf = 16;
    if (size - kHalf <= kHalf) {
      std::memcpy(out, from, kHalf);
      std::memcpy(out + size - kHalf, from + size - kHalf, kHalf);
    } else if (size < kLongRun) {
      // Hides the size from GCC, which compiles a copy that it knows to be short to a slow `rep
      // movsq`.
      asm("" : "+r"(size));
      std::memcpy(out, from, size);
    } else {
      copy_long_run(out, from, size);
    }
    return out + size;
  }

  void list_up_to(const std::byte* out) {
    if (out != unlisted_) pieces_->emplace_back(std::exchange(unlisted_, out), out);
  }

  std::size_t& copy_below() { return copy_below_; }
  const std::byte* unlisted() const { return unlisted_; }

  /// Writes a `Length` prefix, and after it whatever `write(place)` writes.
  template <class Write>
  std::byte* with_length(std::byte* out, Write write) {
    const std::size_t start = offset_of(out) + sizeof(Length);
    std::byte* const end = write(out + sizeof(Length));
    put(static_cast<Length>(offset_of(end) - start), out);
    return end;
  }

 private:
  std::byte* point_at(const std::byte* from, std::size_t size, std::byte* out) {
    list_up_to(out);
    pieces_->emplace_back(from, size);
    origin_ -= size;
    return out;
  }

  static std::uintptr_t address_of(const std::byte* place) {
    return reinterpret_cast<std::uintptr_t>(place);
  }

  std::uintptr_t origin_;  // Where the message would begin, were it in one piece.
  std::size_t copy_below_ = SIZE_MAX;
  Pieces* pieces_ = nullptr;
  const std::byte* unlisted_ = nullptr;
};

struct Checker {
  [[noreturn]] void refuse(Fault fault, const std::byte* in, std::size_t number = 0) const {
    refuse_to_decode(fault, static_cast<std::size_t>(in - origin), number);
  }

  const std::byte* skip(const std::byte* in, std::size_t size) const {
    if (static_cast<std::size_t>(end - in) < size) [[unlikely]]
      refuse(Fault::kTruncated, in, size);
    return in + size;
  }

  template <class T>
  T take(const std::byte*& in) const {
    return peek<T>(std::exchange(in, skip(in, sizeof(T))));
  }

  bool take_flag(const std::byte*& in) const {
    const auto flag = take<std::uint8_t>(in);
    if (flag > 1) [[unlikely]]
      refuse(Fault::kBadFlag, in - 1, flag);
    return flag != 0;
  }

  void descend(const std::byte* in) {
    if (++depth > kMaxDepth) [[unlikely]]
      refuse(Fault::kTooDeep, in);
  }

  /// Reads a `Length` prefix, and requires that `check(place)` consume exactly that many bytes.
  template <class Check>
  const std::byte* with_length(const std::byte* in, Check check) {
    const auto length = take<Length>(in);
    const std::byte* const outer_end = std::exchange(end, skip(in, length));
    if (check(in) != end) [[unlikely]]
      refuse(Fault::kWrongLength, in - sizeof(Length), length);
    return std::exchange(end, outer_end);
  }

  const std::byte* origin;
  const std::byte* end;
  std::size_t heap = 0;  ///< What loading will allocate.
  unsigned depth = 0;
};

/// Builds a type's fingerprint.
struct Describer {
  std::string text;
  /// A mark for each struct that is being described, to detect recursion.
  std::vector<const void*> open;
};

/// How a type is encoded. The specialization for a supported type has these members:
///
///     Parts      the `Types` within it
///     kLeast     the fewest bytes that it takes
///     kPlain     whether it always takes exactly `kLeast` bytes, and any bytes are valid
///     measure, write, check, load, describe
///
/// `write`, `check` and `load` return the position after the value. A view also has `kBorrows`, and
/// a type that holds a run of numbers has `kOwnsRun`.
template <class T>
struct Codec {
  using Parts = Types<>;
  static constexpr bool kUnsupported = true;
};

}  // namespace pippin::rpc::wire
