#pragma once

#include <memory>
#include <vector>

namespace pippin {

/// Objects that are worth using again, for the memory that they hold. It must outlive its loans.
template <class T>
class Pool {
 public:
  struct GiveBack {
    void operator()(T* object) const { pool->idle_.emplace_back(object); }
    Pool* pool = nullptr;
  };
  using Loan = std::unique_ptr<T, GiveBack>;

  /// The one that was given back last, as it was left; or else a new one, made from `args`.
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
