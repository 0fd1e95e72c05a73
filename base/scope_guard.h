#pragma once

#include <utility>

namespace pippin {

/// Calls a function when it goes out of scope, also by an exception. The function must not throw.
template <class Function>
class ScopeGuard {
 public:
  explicit ScopeGuard(Function function) : function_{std::move(function)} {}
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;
  ~ScopeGuard() { function_(); }

 private:
  Function function_;
};

}  // namespace pippin
