#pragma once

#include <algorithm>
#include <array>

#include <pippin/rpc/fields.h>

// Structs, pairs and tuples: their fields, one after another. A struct that may grow within a
// message has its length in front; the outermost ends where the message does.
namespace pippin::rpc::wire {

template <class T>
inline constexpr bool kIsAdded = false;
template <class T>
inline constexpr bool kIsAdded<Added<T>> = true;

template <class T>
concept Growing = requires { requires T::kGrows; };

template <class T, class = FieldTypes<T>>
struct Fields;

template <class T, class... Field>
struct Fields<T, Types<Field...>> {
  using Parts = Types<Field...>;
  static constexpr std::size_t kLeast = (0 + ... + Codec<Field>::kLeast);
  static constexpr bool kPlain = (Codec<Field>::kPlain && ...);
  static constexpr bool kHasAdded = (kIsAdded<Field> || ...);

  // The assertion is in a function, because after a failure in the class body Clang would add
  // errors about the members.
  static void require_added_fields_last() {
    static_assert(std::ranges::is_sorted(std::array<bool, sizeof...(Field)>{kIsAdded<Field>...}),
                  "rpc::Added fields must be the last of their struct");
  }

  static void measure(const T& record, Extent& extent) {
    require_added_fields_last();
    with_fields(record,
                [&](const Field&... field) { (Codec<Field>::measure(field, extent), ...); });
  }

  static std::byte* write(const T& record, std::byte* out, Writer& writer) {
    return with_fields(record, [&, out](const Field&... field) mutable {
      ((out = Codec<Field>::write(field, out, writer)), ...);
      return out;
    });
  }

  static const std::byte* check(const std::byte* in, Checker& checker) {
    require_added_fields_last();
    if (kPlain) return checker.skip(in, kLeast);
    ((in = kIsAdded<Field> && in == checker.end ? in : Codec<Field>::check(in, checker)), ...);
    return in;
  }

  /// Like `check`, but also skips `Added` fields that this program does not know.
  static const std::byte* check_to_end(const std::byte* in, Checker& checker) {
    for (in = check(in, checker); in != checker.end;) {
      const auto left = static_cast<std::size_t>(checker.end - in);
      const std::size_t length = left > sizeof(Length) ? peek<Length>(in) : 0;
      if (length == 0 || length + sizeof(Length) > left) checker.refuse(Fault::kOverlong, in, left);
      in += sizeof(Length) + length;
    }
    return in;
  }

  /// `end` matters only to added fields.
  static const std::byte* load(const std::byte* in, T& record, const std::byte* origin,
                               const std::byte* end = nullptr) {
    return with_fields(record, [=](Field&... field) mutable {
      ((in = load_field(in, field, origin, end)), ...);
      return in;
    });
  }

  static void describe(Describer& describer) {
    static char mark = 0;
    const auto& open = describer.open;
    if (const auto outer = std::ranges::find(open, &mark); outer != open.end()) {
      describer.text += '^' + std::to_string(open.end() - outer);
      return;
    }
    describer.open.push_back(&mark);
    describer.text += Growing<T> ? "*{" : "{";
    [[maybe_unused]] const char* comma = "";
    ((describer.text += kIsAdded<Field> ? "" : std::exchange(comma, ","),
      Codec<Field>::describe(describer)),
     ...);
    describer.text += '}';
    describer.open.pop_back();
  }

 private:
  template <class One>
  static const std::byte* load_field(const std::byte* in, One& field, const std::byte* origin,
                                     const std::byte* end) {
    if constexpr (kIsAdded<One>) {
      if (in == end) {
        field.reset();
        return in;
      }
    }
    return Codec<One>::load(in, field, origin);
  }
};

template <Record T>
struct Codec<T> : Fields<T> {
  static void measure(const T& record, Extent& extent) {
    require_no_added_field();
    Fields<T>::measure(record, extent);
  }
  static const std::byte* check(const std::byte* in, Checker& checker) {
    require_no_added_field();
    return Fields<T>::check(in, checker);
  }

 private:
  static void require_no_added_field() {
    static_assert(!Fields<T>::kHasAdded,
                  "a struct within a message can have rpc::Added fields only if it has had "
                  "`static constexpr bool kGrows = true;` from the start");
  }
};

template <Record T>
  requires Growing<T>
struct Codec<T> : Fields<T> {
  static constexpr std::size_t kLeast = sizeof(Length);
  static constexpr bool kPlain = false;

  static void measure(const T& record, Extent& extent) {
    extent.size += sizeof(Length);
    Fields<T>::measure(record, extent);
  }
  static std::byte* write(const T& record, std::byte* out, Writer& writer) {
    return writer.with_length(out,
                              [&](std::byte* at) { return Fields<T>::write(record, at, writer); });
  }
  static const std::byte* check(const std::byte* in, Checker& checker) {
    return checker.with_length(
        in, [&](const std::byte* at) { return Fields<T>::check_to_end(at, checker); });
  }
  static const std::byte* load(const std::byte* in, T& record, const std::byte* origin) {
    const std::byte* const end = in + sizeof(Length) + peek<Length>(in);
    Fields<T>::load(in + sizeof(Length), record, origin, end);
    return end;
  }
};

}  // namespace pippin::rpc::wire
