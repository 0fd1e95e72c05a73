#pragma once

#include <cstdint>
#include <memory>

namespace pippin {
namespace sched {

/// One fiber's value of one `FiberLocal`.
struct Local {
  virtual ~Local() = default;

  std::uint64_t key = 0;
  std::unique_ptr<Local> older;
};

std::uint64_t new_local_key() noexcept;
Local& find_local(std::uint64_t key, std::unique_ptr<Local> (*make)());

}  // namespace sched

/// The equivalent of `thread_local` for fibers: each fiber has its own `T`, which is constructed on
/// first access and destroyed when the fiber ends. Any core may use the same `FiberLocal`.
template <class T>
class FiberLocal {
 public:
  FiberLocal() = default;
  FiberLocal(const FiberLocal&) = delete;
  FiberLocal& operator=(const FiberLocal&) = delete;

  T& operator*() const { return static_cast<Value&>(sched::find_local(key_, make)).value; }
  T* operator->() const { return std::addressof(**this); }

 private:
  struct Value final : sched::Local {
    T value{};
  };

  static std::unique_ptr<sched::Local> make() { return std::make_unique<Value>(); }

  std::uint64_t key_ = sched::new_local_key();
};

}  // namespace pippin
