#pragma once

#include <array>
#include <string>
#include <type_traits>

#include <pippin/rpc/wire/passes.h>

// Numbers, flags, and arrays of a fixed size.
namespace pippin::rpc::wire {

template <class T>
using Underlying =
    typename std::conditional_t<std::is_enum_v<T>, std::underlying_type<T>, std::decay<T>>::type;

template <class T>
concept Number = std::is_arithmetic_v<Underlying<T>> && !std::is_same_v<Underlying<T>, bool> &&
                 !std::is_const_v<T> && sizeof(T) <= 8;

template <Number T>
struct Codec<T> {
  using Parts = Types<>;
  static constexpr std::size_t kLeast = sizeof(T);
  static constexpr bool kPlain = true;

  static void measure(T, Extent& extent) { extent.size += sizeof(T); }
  static std::byte* write(T value, std::byte* out, Writer&) { return put(value, out); }
  static const std::byte* check(const std::byte* in, Checker& checker) {
    return checker.skip(in, sizeof(T));
  }
  static const std::byte* load(const std::byte* in, T& value, const std::byte*) {
    value = peek<T>(in);
    return in + sizeof(T);
  }

  static void describe(Describer& describer) {
    // Whether `char` has a sign depends on the processor.
    constexpr bool kSigned = std::is_signed_v<Underlying<T>> && !std::is_same_v<T, char>;
    constexpr char kInteger = kSigned ? 'i' : 'u';
    describer.text += (std::is_floating_point_v<T> ? 'f' : kInteger) + std::to_string(8 * kLeast);
  }
};

template <>
struct Codec<bool> {
  using Parts = Types<>;
  static constexpr std::size_t kLeast = 1;
  static constexpr bool kPlain = false;

  static void measure(bool, Extent& extent) { ++extent.size; }
  static std::byte* write(bool value, std::byte* out, Writer&) { return put(value, out); }
  static const std::byte* check(const std::byte* in, Checker& checker) {
    checker.take_flag(in);
    return in;
  }
  static const std::byte* load(const std::byte* in, bool& value, const std::byte*) {
    value = *in != std::byte{0};
    return in + 1;
  }
  static void describe(Describer& describer) { describer.text += "bool"; }
};

template <class Array, class T, std::size_t kCount>
struct ArrayCodec {
  using Parts = Types<T>;
  static constexpr std::size_t kLeast = kCount * Codec<T>::kLeast;
  static constexpr bool kPlain = Codec<T>::kPlain;

  /// An array of up to 32 bytes is always copied, since it is too short to be worth sending in
  /// place.
  static constexpr bool kOwnsRun = Number<T> && sizeof(Array) > 32;

  static void measure(const Array& items, Extent& extent) {
    if constexpr (kOwnsRun) {
      extent.add_run(kLeast);
    } else {
      for (const T& item : items) Codec<T>::measure(item, extent);
    }
  }

  static std::byte* write(const Array& items, std::byte* out, Writer& writer) {
    if constexpr (kOwnsRun) {
      out = writer.add_run(std::data(items), kLeast, out);
    } else {
      for (const T& item : items) out = Codec<T>::write(item, out, writer);
    }
    return out;
  }

  static const std::byte* check(const std::byte* in, Checker& checker) {
    if (kPlain) return checker.skip(in, kLeast);
    for (std::size_t left = kCount; left != 0; --left) in = Codec<T>::check(in, checker);
    return in;
  }

  static const std::byte* load(const std::byte* in, Array& items, const std::byte* origin) {
    if constexpr (kOwnsRun) {
      std::memcpy(std::data(items), std::exchange(in, in + kLeast), kLeast);
    } else {
      for (T& item : items) in = Codec<T>::load(in, item, origin);
    }
    return in;
  }

  static void describe(Describer& describer) {
    describer.text += '[';
    Codec<T>::describe(describer);
    describer.text += ';' + std::to_string(kCount) + ']';
  }
};

template <class T, std::size_t kCount>
struct Codec<std::array<T, kCount>> : ArrayCodec<std::array<T, kCount>, T, kCount> {};

template <class T, std::size_t kCount>
struct Codec<T[kCount]> : ArrayCodec<T[kCount], T, kCount> {};  // NOLINT(*-avoid-c-arrays)

}  // namespace pippin::rpc::wire
