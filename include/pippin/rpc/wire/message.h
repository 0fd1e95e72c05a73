#pragma once

#include <pippin/rpc/wire/choices.h>
#include <pippin/rpc/wire/records.h>
#include <pippin/rpc/wire/sequences.h>

// A whole message.
namespace pippin::rpc::wire {

template <class T>
struct Whole {
  static constexpr bool kEndsWithMessage = Record<T> && !Growing<T>;

  static Extent measure(const T& value, std::size_t copy_below) {
    Extent extent{.copy_below = copy_below};
    if constexpr (kEndsWithMessage) {
      Fields<T>::measure(value, extent);
    } else {
      Codec<T>::measure(value, extent);
    }
    if (extent.size > kMaxMessageSize) refuse_to_encode(Fault::kTooLarge, extent.size);
    return extent;
  }

  static std::byte* write(const T& value, std::byte* out, Writer& writer) {
    return Codec<T>::write(value, out, writer);
  }

  /// With `trusted`, there is no limit on the memory that decoding allocates. The store's values
  /// are trusted, since otherwise a value could be written but never read back.
  static void read(std::span<const std::byte> bytes, T& value, bool trusted = false) {
    if (bytes.size() > kMaxMessageSize) refuse_to_decode(Fault::kTooLarge, 0, bytes.size());
    const std::byte* const origin = bytes.data();
    Checker checker{origin, origin + bytes.size()};
    if constexpr (kEndsWithMessage) {
      Fields<T>::check_to_end(origin, checker);
      if (!trusted) check_heap(checker.heap, bytes.size());
      Fields<T>::load(origin, value, origin, checker.end);
    } else {
      const std::byte* const end = Codec<T>::check(origin, checker);
      const auto left = static_cast<std::size_t>(checker.end - end);
      if (left != 0) checker.refuse(Fault::kOverlong, end, left);
      if (!trusted) check_heap(checker.heap, bytes.size());
      Codec<T>::load(origin, value, origin);
    }
  }

  static std::string fingerprint() {
    Describer describer;
    Codec<T>::describe(describer);
    return describer.text;
  }

 private:
  static void check_heap(std::size_t heap, std::size_t size) {
    constexpr std::size_t kAlwaysAllowed = std::size_t{16} * 1024 * 1024;
    if (heap > kAlwaysAllowed && heap > 16 * size) refuse_to_decode(Fault::kExpands, size, heap);
  }
};

/// The fingerprint of the first version of a type.
std::string without_added_fields(std::string_view fingerprint);

/// Replaces `Whole` for an unsupported type, so that this assertion is the only compiler error.
template <class TheType>
struct CannotSerialize {
  static_assert(std::is_void_v<TheType>,
                "Pippin cannot serialize the type named here (a struct must have no constructor, "
                "base or private field); see docs/serialization.md");

  static Extent measure(const auto&, std::size_t) { return {}; }
  static std::byte* write(const auto&, std::byte* out, Writer&) { return out; }
  static void read(std::span<const std::byte>, auto&, bool = false) {}
  static std::string fingerprint() { return {}; }
};

template <class T, class Culprit = FirstIn<Trait::kUnsupported, T>>
using Message = std::conditional_t<std::is_void_v<Culprit>, Whole<T>, CannotSerialize<Culprit>>;

}  // namespace pippin::rpc::wire
