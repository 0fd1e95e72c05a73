#pragma once

#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

// Finds the fields of a plain struct. Nothing in `pippin::rpc::wire` is for programs to name.
namespace pippin::rpc::wire {

template <class...>
struct Types {};

template <class T>
inline constexpr bool kIsTuple = false;
template <class... Parts>
inline constexpr bool kIsTuple<std::tuple<Parts...>> = true;
template <class First, class Second>
inline constexpr bool kIsTuple<std::pair<First, Second>> = true;

template <class T>
struct AnyBaseOf {
  template <class Base>
    requires(std::is_base_of_v<Base, T> && !std::is_same_v<Base, T>)
  operator Base() const;
};

// C++20 cannot bind a pack of fields, so each field count has its own case: `rows` times 8, plus
// `ones`. A struct's field count is the largest number of `{}` that can initialize it.
#define PIPPIN_ONES_1(item, row) item(row##1)
#define PIPPIN_ONES_2(item, row) PIPPIN_ONES_1(item, row), item(row##2)
#define PIPPIN_ONES_3(item, row) PIPPIN_ONES_2(item, row), item(row##3)
#define PIPPIN_ONES_4(item, row) PIPPIN_ONES_3(item, row), item(row##4)
#define PIPPIN_ONES_5(item, row) PIPPIN_ONES_4(item, row), item(row##5)
#define PIPPIN_ONES_6(item, row) PIPPIN_ONES_5(item, row), item(row##6)
#define PIPPIN_ONES_7(item, row) PIPPIN_ONES_6(item, row), item(row##7)
#define PIPPIN_ONES_8(item, row) PIPPIN_ONES_7(item, row), item(row##8)
#define PIPPIN_ROWS_0(item)
#define PIPPIN_ROWS_1(item) PIPPIN_ONES_8(item, a),
#define PIPPIN_ROWS_2(item) PIPPIN_ROWS_1(item) PIPPIN_ONES_8(item, b),
#define PIPPIN_ROWS_3(item) PIPPIN_ROWS_2(item) PIPPIN_ONES_8(item, c),
#define PIPPIN_ROWS_4(item) PIPPIN_ROWS_3(item) PIPPIN_ONES_8(item, d),
#define PIPPIN_ROWS_5(item) PIPPIN_ROWS_4(item) PIPPIN_ONES_8(item, e),
#define PIPPIN_ROWS_6(item) PIPPIN_ROWS_5(item) PIPPIN_ONES_8(item, f),
#define PIPPIN_ROWS_7(item) PIPPIN_ROWS_6(item) PIPPIN_ONES_8(item, g),
#define PIPPIN_LIST(item, rows, ones) PIPPIN_ROWS_##rows(item) PIPPIN_ONES_##ones(item, h)
#define PIPPIN_NAME(name) name
#define PIPPIN_BRACES(name) \
  {}
#define PIPPIN_CASE(rows, ones)                                                         \
  else if constexpr (!requires { Bare{PIPPIN_LIST(PIPPIN_BRACES, rows, ones), {}}; }) { \
    auto& [PIPPIN_LIST(PIPPIN_NAME, rows, ones)] = record;                              \
    return fn(PIPPIN_LIST(PIPPIN_NAME, rows, ones));                                    \
  }
// clang-format off
#define PIPPIN_ROW(rows)                                                              \
  PIPPIN_CASE(rows, 1) PIPPIN_CASE(rows, 2) PIPPIN_CASE(rows, 3) PIPPIN_CASE(rows, 4) \
  PIPPIN_CASE(rows, 5) PIPPIN_CASE(rows, 6) PIPPIN_CASE(rows, 7) PIPPIN_CASE(rows, 8)

/// Returns `fn(field...)`.
template <class T, class Fn>
[[gnu::always_inline]] inline auto with_fields([[maybe_unused]] T& record, Fn fn) {
  using Bare = std::remove_const_t<T>;
  // NOLINTBEGIN(readability-else-after-return, readability-misleading-indentation)
  if constexpr (kIsTuple<Bare>) return std::apply(fn, record);
  else if constexpr (!requires { Bare{{}}; }) return fn();
  PIPPIN_ROW(0) PIPPIN_ROW(1) PIPPIN_ROW(2) PIPPIN_ROW(3)
  PIPPIN_ROW(4) PIPPIN_ROW(5) PIPPIN_ROW(6) PIPPIN_ROW(7)
  // NOLINTEND(readability-else-after-return, readability-misleading-indentation)
}
// clang-format on

template <class T>
concept HasBase = requires { T{AnyBaseOf<T>{}}; };

template <class T>
concept HasTooManyFields = requires {
  T{PIPPIN_LIST(PIPPIN_BRACES, 7, 8), {}};
};

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

/// An aggregate of up to 64 fields that have defaults.
template <class T>
concept Struct =
    std::is_aggregate_v<T> && std::is_class_v<T> && !std::is_const_v<T> && !TupleLike<T> &&
    std::default_initializable<T> && !HasBase<T> && !HasTooManyFields<T>;

#undef PIPPIN_ONES_1
#undef PIPPIN_ONES_2
#undef PIPPIN_ONES_3
#undef PIPPIN_ONES_4
#undef PIPPIN_ONES_5
#undef PIPPIN_ONES_6
#undef PIPPIN_ONES_7
#undef PIPPIN_ONES_8
#undef PIPPIN_ROWS_0
#undef PIPPIN_ROWS_1
#undef PIPPIN_ROWS_2
#undef PIPPIN_ROWS_3
#undef PIPPIN_ROWS_4
#undef PIPPIN_ROWS_5
#undef PIPPIN_ROWS_6
#undef PIPPIN_ROWS_7
#undef PIPPIN_LIST
#undef PIPPIN_NAME
#undef PIPPIN_BRACES
#undef PIPPIN_CASE
#undef PIPPIN_ROW

template <class T>
concept Record = Struct<T> || kIsTuple<T>;

struct CollectTypes {
  template <class... Field>
  Types<Field...> operator()(Field&...) const {
    return {};
  }
};

template <Record T>
using FieldTypes = decltype(with_fields(std::declval<T&>(), CollectTypes{}));

}  // namespace pippin::rpc::wire
