#include "server/buffer.h"

#include <algorithm>
#include <new>

#include "base/fail.h"

namespace pippin::serve {

void Buffer::drop_front(std::size_t bytes) {
  if (bytes == size_) return clear();
  if (bytes != 0) std::memmove(data_, data_ + bytes, size_ -= bytes);
}

void Buffer::grow(std::size_t bytes) {
  if (bytes > limit_ - std::min(size_, limit_))
    fail(Errc::kInvalidArgument, "the reply is past the limit of --max-unread; ask for less");
  const std::size_t capacity =
      std::min(std::max({size_ + bytes, 2 * capacity_, std::size_t{256}}), limit_);
  void* const larger = std::realloc(data_, capacity);
  if (larger == nullptr) throw std::bad_alloc{};
  data_ = static_cast<char*>(larger);
  capacity_ = capacity;
}

void Buffer::release() {
  std::free(std::exchange(data_, nullptr));
  capacity_ = 0;
}

}  // namespace pippin::serve
