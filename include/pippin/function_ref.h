#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace pippin {

template <class Signature>
class FunctionRef;

/// A parameter type that takes any callable without copying it or allocating. The callable must
/// outlive the reference, which a lambda written in the call does.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Fn>
    requires(!std::same_as<std::remove_cvref_t<Fn>, FunctionRef> &&
             std::is_invocable_r_v<Result, Fn&, Args...>)
  FunctionRef(Fn&& fn) noexcept  // NOLINT(*-forwarding-reference-overload): constrained above.
      : target_{const_cast<void*>(reinterpret_cast<const void*>(std::addressof(fn)))},
        call_{[](void* target, Args... args) -> Result {
          auto& callable = *reinterpret_cast<std::remove_reference_t<Fn>*>(target);
          return static_cast<Result>(callable(std::forward<Args>(args)...));
        }} {}

  Result operator()(Args... args) const { return call_(target_, std::forward<Args>(args)...); }

 private:
  void* target_;
  Result (*call_)(void*, Args...);
};

}  // namespace pippin
