#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <variant>

#include <pippin/rpc/fields.h>

// Values that may be absent, or of several types: a byte that says which, and then the value.
namespace pippin::rpc::wire {

template <class Holder, class T, bool kOnHeap>
struct MaybeCodec {
  using Parts = Types<T>;
  static constexpr std::size_t kLeast = 1;
  static constexpr bool kPlain = false;

  static void measure(const Holder& holder, Extent& extent) {
    ++extent.size;
    if (!holder) return;
    if (kOnHeap) extent.descend();
    Codec<T>::measure(*holder, extent);
    if (kOnHeap) --extent.depth;
  }

  static std::byte* write(const Holder& holder, std::byte* out, Writer& writer) {
    out = put(static_cast<bool>(holder), out);
    return holder ? Codec<T>::write(*holder, out, writer) : out;
  }

  static const std::byte* check(const std::byte* in, Checker& checker) {
    if (!checker.take_flag(in)) return in;
    if (!kOnHeap) return Codec<T>::check(in, checker);
    checker.heap += sizeof(T);
    checker.descend(in);
    in = Codec<T>::check(in, checker);
    --checker.depth;
    return in;
  }

  static const std::byte* load(const std::byte* in, Holder& holder, const std::byte* origin) {
    if (*in++ == std::byte{0}) {
      holder.reset();
      return in;
    }
    if constexpr (kOnHeap) {
      if (!holder) holder = std::make_unique<T>();
    } else {
      if (!holder) holder.emplace();
    }
    return Codec<T>::load(in, *holder, origin);
  }

  static void describe(Describer& describer) {
    describer.text += '?';
    Codec<T>::describe(describer);
  }
};

template <class T>
struct Codec<std::optional<T>> : MaybeCodec<std::optional<T>, T, false> {};

template <class T>
struct Codec<std::unique_ptr<T>> : MaybeCodec<std::unique_ptr<T>, T, true> {};

/// Encoded as a length and then an optional. The length lets an older peer skip the field.
template <class T>
struct Codec<Added<T>> : Codec<std::optional<T>> {
  using Maybe = Codec<std::optional<T>>;

  static void measure(const Added<T>& added, Extent& extent) {
    extent.size += sizeof(Length);
    Maybe::measure(added, extent);
  }
  static std::byte* write(const Added<T>& added, std::byte* out, Writer& writer) {
    return writer.with_length(out, [&](std::byte* at) { return Maybe::write(added, at, writer); });
  }
  static const std::byte* check(const std::byte* in, Checker& checker) {
    return checker.with_length(in, [&](const std::byte* at) { return Maybe::check(at, checker); });
  }
  static const std::byte* load(const std::byte* in, Added<T>& added, const std::byte* origin) {
    return Maybe::load(in + sizeof(Length), added, origin);
  }
  static void describe(Describer& describer) {
    describer.text += '+';
    Codec<T>::describe(describer);
  }
};

template <class... Choice>
  requires(sizeof...(Choice) <= 256)
struct Codec<std::variant<Choice...>> {
  using Variant = std::variant<Choice...>;
  using Parts = Types<Choice...>;
  static constexpr std::size_t kLeast = 1;
  static constexpr bool kPlain = false;

  static void measure(const Variant& variant, Extent& extent) {
    if (variant.valueless_by_exception()) refuse_to_encode(Fault::kValueless);
    ++extent.size;
    std::visit([&]<class T>(const T& value) { Codec<T>::measure(value, extent); }, variant);
  }

  static std::byte* write(const Variant& variant, std::byte* out, Writer& writer) {
    out = put(static_cast<std::uint8_t>(variant.index()), out);
    return std::visit([&]<class T>(const T& value) { return Codec<T>::write(value, out, writer); },
                      variant);
  }

  static const std::byte* check(const std::byte* in, Checker& checker) {
    const std::size_t index = checker.take<std::uint8_t>(in);
    if (index >= sizeof...(Choice)) checker.refuse(Fault::kBadAlternative, in - 1, index);
    std::size_t each = 0;
    ((in = each++ == index ? Codec<Choice>::check(in, checker) : in), ...);
    return in;
  }

  template <std::size_t kIndex = 0>
  static const std::byte* load(const std::byte* in, Variant& variant, const std::byte* origin) {
    if constexpr (kIndex + 1 < sizeof...(Choice)) {
      if (peek<std::uint8_t>(in) != kIndex) return load<kIndex + 1>(in, variant, origin);
    }
    if (variant.index() != kIndex) variant.template emplace<kIndex>();
    using T = std::variant_alternative_t<kIndex, Variant>;
    return Codec<T>::load(in + 1, *std::get_if<kIndex>(&variant), origin);
  }

  static void describe(Describer& describer) {
    char before = '(';
    ((describer.text += std::exchange(before, '|'), Codec<Choice>::describe(describer)), ...);
    describer.text += ')';
  }
};

}  // namespace pippin::rpc::wire
