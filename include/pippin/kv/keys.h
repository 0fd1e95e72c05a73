#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <string_view>
#include <vector>

namespace pippin::kv {

/// A call with a longer key or value throws `Errc::kInvalidArgument`.
inline constexpr std::size_t kMaxKeySize = 1024;
inline constexpr std::size_t kMaxValueSize = std::size_t{64} * 1024 * 1024;

/// A key's time to live, up to a hundred years. If empty, the key never expires. With zero or less
/// it expires at once.
struct Ttl : std::optional<std::chrono::milliseconds> {
  Ttl() = default;
  Ttl(std::nullopt_t) {}

  /// A duration too long for `milliseconds` saturates instead of wrapping around.
  template <class Rep, class Period>
  Ttl(std::chrono::duration<Rep, Period> time) {
    using std::chrono::milliseconds;
    constexpr std::chrono::duration<double> kAges = std::chrono::years{1'000};
    if (time <= time.zero()) {
      emplace(0);
    } else {
      emplace(time < kAges ? std::chrono::ceil<milliseconds>(time) : milliseconds::max());
    }
  }

  template <class Rep, class Period>
  Ttl(std::optional<std::chrono::duration<Rep, Period>> time) : Ttl{time ? Ttl{*time} : Ttl{}} {}

  template <std::same_as<Ttl> Same>
  friend bool operator==(const Same& one, const Same& other) {
    return one && other ? *one == *other : !one && !other;
  }
};

/// Several keys as an argument: `{"a", "b"}`, or any container of strings. It copies no text, so
/// the strings must outlive it.
class Keys {
 public:
  Keys() = default;
  Keys(std::initializer_list<std::string_view> keys) : views_{keys} {}

  template <std::ranges::range Container>
    requires std::is_lvalue_reference_v<std::ranges::range_reference_t<const Container>> &&
             std::convertible_to<std::ranges::range_reference_t<const Container>, std::string_view>
  Keys(const Container& keys) : views_(std::ranges::begin(keys), std::ranges::end(keys)) {}

  const std::vector<std::string_view>& views() const { return views_; }

 private:
  std::vector<std::string_view> views_;
};

}  // namespace pippin::kv
