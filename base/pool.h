#pragma once

#include <memory>
#include <vector>

namespace pippin {

/// A pool of objects that are reused for the sake of the memory that they hold. The pool must
/// outlive its loans.
template <class T>
class Pool {
 public:
  struct GiveBack {
    void operator()(T* object) const { pool->idle_.emplace_back(object); }
    Pool* pool = nullptr;
  };
  using Loan = std::unique_ptr<T, GiveBack>;

  /// Lends the object that was returned last, in the state in which it was returned. If the pool is
  /// empty, constructs a new object from `args`.
  template <class... Args>
  Loan take(Args&&... args) {
    if (idle_.empty()) {
      idle_.reserve(++count_);
      return Loan{new T{std::forward<Args>(args)...}, {this}};
    }
    Loan loan{idle_.back().release(), {this}};
    idle_.pop_back();
    return loan;
  }

 private:
  std::vector<std::unique_ptr<T>> idle_;
  std::size_t count_ = 0;
};

}  // namespace pippin
