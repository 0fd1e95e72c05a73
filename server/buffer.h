#pragma once

#include <charconv>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "base/bytes.h"

namespace pippin::serve {

/// Bytes on their way from or to a client. Unlike a string, it does not zero the space that it
/// adds.
class Buffer {
 public:
  /// Growing past `limit` throws `Errc::kInvalidArgument`.
  explicit Buffer(std::size_t limit = SIZE_MAX) : limit_{limit} {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { std::free(data_); }

  std::string_view text() const { return {data_, size_}; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  /// Returns at least `bytes` bytes of space after the text. Fill some, and then call `end_at`.
  std::span<char> room(std::size_t bytes) {
    if (capacity_ - size_ < bytes) [[unlikely]]
      grow(bytes);
    return {data_ + size_, capacity_ - size_};
  }
  void end_at(const char* end) { size_ = static_cast<std::size_t>(end - data_); }

  /// Each piece is text, a character, or a number to write in decimal.
  template <class... Pieces>
  [[gnu::always_inline]] void append(const Pieces&... pieces) {
    char* out = room((most_bytes(pieces) + ...)).data();
    ((out = put(pieces, out)), ...);
    end_at(out);
  }

  void truncate(std::size_t size) { size_ = size; }
  void drop_front(std::size_t bytes);

  /// Empties the buffer, and frees its memory if the capacity is large.
  void clear() {
    size_ = 0;
    if (capacity_ > kLargestKept) [[unlikely]]
      release();
  }

  void swap_contents(Buffer& other) {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  static constexpr std::size_t kLargestKept = 256 * kKiB;
  static constexpr std::size_t kMostDigits = 20;

  [[gnu::always_inline]] static std::size_t most_bytes(std::string_view text) {
    return text.size();
  }
  static std::size_t most_bytes(std::integral auto /*number*/) { return kMostDigits; }

  [[gnu::always_inline]] static char* put(std::string_view text, char* out) {
    if (!text.empty()) std::memcpy(out, text.data(), text.size());
    return out + text.size();
  }
  static char* put(char letter, char* out) {
    *out = letter;
    return out + 1;
  }
  [[gnu::always_inline]] static char* put(std::integral auto number, char* out) {
    // A fast path, since most lengths are this small.
    if (number >= 0 && number < 100) [[likely]] {
      *out = static_cast<char>('0' + number / 10);
      out += number >= 10 ? 1 : 0;
      return put(static_cast<char>('0' + number % 10), out);
    }
    return std::to_chars(out, out + kMostDigits, number).ptr;
  }

  void grow(std::size_t bytes);
  void release();

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  std::size_t limit_;
};

}  // namespace pippin::serve
