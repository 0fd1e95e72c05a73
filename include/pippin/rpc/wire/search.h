#pragma once

#include <pippin/rpc/wire/passes.h>

// Compile-time queries about a type, which need none of its encoding functions to be instantiated.
namespace pippin::rpc::wire {

template <class T>
struct Found {
  using Type = T;

  template <class Other>
  std::conditional_t<std::is_void_v<T>, Other, Found> operator|(Other) const {
    return {};
  }
};

enum class Trait { kUnsupported, kBorrows, kOwnsRun };

template <class Of>
constexpr bool has_trait(Trait trait) {
  if (trait == Trait::kUnsupported) return requires { Of::kUnsupported; };
  if (trait == Trait::kBorrows) return requires { Of::kBorrows; };
  return requires { requires Of::kOwnsRun; };
}

/// The first type in `T`, at any depth, whose codec has the trait; or `void`.
template <Trait kTrait, class T, class... Outer>
auto search() {
  if constexpr (has_trait<Codec<T>>(kTrait)) {
    return Found<T>{};
  } else if constexpr ((std::is_same_v<T, Outer> || ...)) {
    return Found<void>{};
  } else {
    return []<class... Part>(Types<Part...>) {
      return (Found<void>{} | ... | search<kTrait, Part, T, Outer...>());
    }(typename Codec<T>::Parts{});
  }
}

template <Trait kTrait, class T>
using FirstIn = typename decltype(search<kTrait, T>())::Type;

/// Whether a decoded `T` may point into its message.
template <class T>
inline constexpr bool kHasViews = !std::is_void_v<FirstIn<Trait::kBorrows, T>>;

/// Whether a gather list may point into a `T` itself.
template <class T>
inline constexpr bool kHasOwnRuns = !std::is_void_v<FirstIn<Trait::kOwnsRun, T>>;

}  // namespace pippin::rpc::wire
