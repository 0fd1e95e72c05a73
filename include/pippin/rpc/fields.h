#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <optional>
#include <span>
#include <vector>

#include <pippin/rpc/wire/passes.h>

// Kinds of field that the standard library lacks.
namespace pippin::rpc {

/// A view of values of any type, for a field that is decoded without allocating. To send a list,
/// make it from a vector, an array or a span. A received list decodes each item as the iterator
/// reaches it. The container, or the message, must outlive the list.
template <class T>
class List {
 public:
  class Iterator;

  List() = default;
  List(const T* items, std::size_t size) : data_{items}, size_{size} {}
  List(const std::vector<T>& items) : List{items.data(), items.size()} {}

  template <std::size_t kSize>
  List(const std::array<T, kSize>& items) : List{items.data(), kSize} {}

  template <class Item, std::size_t kSize>
    requires std::same_as<const Item, const T>
  List(std::span<Item, kSize> items) : List{items.data(), items.size()} {}

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  /// An item is valid until its iterator advances. Views in the item are valid as long as the
  /// message.
  Iterator begin() const { return Iterator{*this}; }
  std::default_sentinel_t end() const { return {}; }

 private:
  friend wire::Codec<List>;

  const void* data_ = nullptr;
  std::size_t size_ = 0;
  // If not null, `data_` points to encoded items inside this message.
  const std::byte* message_ = nullptr;
};

template <class T>
class List<T>::Iterator {
 public:
  using value_type = T;
  using difference_type = std::ptrdiff_t;

  Iterator() = default;
  explicit Iterator(const List& list) : rest_{list} { arrive(); }

  const T& operator*() const {
    return rest_.message_ != nullptr ? decoded_ : *static_cast<const T*>(rest_.data_);
  }
  const T* operator->() const { return &**this; }

  Iterator& operator++() {
    --rest_.size_;
    if (rest_.message_ == nullptr) rest_.data_ = static_cast<const T*>(rest_.data_) + 1;
    arrive();
    return *this;
  }
  void operator++(int) { ++*this; }

  bool operator==(std::default_sentinel_t) const { return rest_.empty(); }

 private:
  void arrive() {
    if (rest_.message_ == nullptr || rest_.empty()) return;
    const auto* const in = static_cast<const std::byte*>(rest_.data_);
    rest_.data_ = wire::Codec<T>::load(in, decoded_, rest_.message_);
  }

  List rest_;
  T decoded_{};
};

/// A `std::string_view`, or a `std::span` of constant numbers, whose data the receiver finds at an
/// address that is a multiple of `kAlignment`. The sender's data need not be aligned.
template <class View, std::size_t kAlignment>
struct Aligned : View {
  static_assert(std::has_single_bit(kAlignment) && kAlignment <= kMaxAlignment,
                "an alignment is a power of two, up to 4096");

  Aligned() = default;

  template <class From>
    requires std::convertible_to<const From&, View>
  Aligned(const From& from) : View(from) {}
};

/// A field that a later version of a struct adds at its end. Older peers skip the field, and it is
/// empty in the messages that they send.
template <class T>
struct Added : std::optional<T> {
  using std::optional<T>::optional;
  Added() = default;
  Added(std::optional<T> value) : std::optional<T>{std::move(value)} {}
};

template <std::equality_comparable T>
bool operator==(const Added<T>& one, const Added<T>& other) {
  return one && other ? *one == *other : !one && !other;
}

}  // namespace pippin::rpc
