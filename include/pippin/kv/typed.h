#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <pippin/kv/store.h>
#include <pippin/rpc/serialize.h>

namespace pippin::kv {

/// The prefix of every typed value: a magic number, a version, and a hash of the type. Not for
/// programs to name.
class TypeStamp {
 public:
  static constexpr std::size_t kSize = 8;

  explicit TypeStamp(std::string fingerprint);

  /// Makes `value` the stamp followed by space for `size` bytes, and returns that space.
  std::span<std::byte> begin(std::string& value, std::size_t size) const;

  /// Returns the bytes after the stamp. Throws `Errc::kIncompatible` if `value` has another stamp.
  std::span<const std::byte> contents_of(std::string_view value) const;

 private:
  std::string fingerprint_;
  std::uint64_t word_;
};

/// A view of a store whose values have the type `T`, which may be any type that `rpc::encode` takes
/// and that has no views. Each call behaves as on `Store`. Reading a value that was not written as
/// a `T` throws `Errc::kIncompatible`.
template <class T>
class Typed {
  static_assert(!rpc::wire::kHasViews<T>,
                "a stored value must own its bytes: use std::string and std::vector, not views");

 public:
  explicit Typed(const Store& store) : store_{store} {}

  std::optional<T> get(std::string_view key) const { return decode_any(store_.get(key)); }

  void put(std::string_view key, const T& value, Ttl ttl = {}) const {
    store_.put(key, encode(value), ttl);
  }
  bool update(std::string_view key, const T& value, Ttl ttl = {}) const {
    return store_.update(key, encode(value), ttl);
  }
  bool insert(std::string_view key, const T& value, Ttl ttl = {}) const {
    return store_.insert(key, encode(value), ttl);
  }
  bool erase(std::string_view key) const { return store_.erase(key); }

  /// Atomically replaces the value by `fn(old)`, on the terms of `Store::modify`.
  template <std::invocable<std::optional<T>> Fn>
  void modify(std::string_view key, Fn&& fn) const {
    store_.modify(key, [&fn](std::optional<std::string_view> old, std::string& next) {
      encode(fn(decode_any(old)), next);
      return true;
    });
  }

  std::optional<T> get(Transaction& transaction, std::string_view key) const {
    return decode_any(transaction.get(key));
  }
  void put(Transaction& transaction, std::string_view key, const T& value, Ttl ttl = {}) const {
    transaction.put(key, encode(value), ttl);
  }

  // For the other calls of the store, such as `scan` and `compare_and_set`.

  static void encode(const T& value, std::string& into) {
    rpc::encode(value, stamp().begin(into, rpc::encoded_size(value)));
  }
  static std::string encode(const T& value) {
    std::string stored;
    encode(value, stored);
    return stored;
  }
  static T decode(std::string_view stored) {
    T value{};
    rpc::wire::Message<T>::read(stamp().contents_of(stored), value, /*trusted=*/true);
    return value;
  }

 private:
  static const TypeStamp& stamp() {
    // Not an ordinary static variable, whose initialization takes a lock that a `fork` could leave
    // held.
    static constinit std::atomic<const TypeStamp*> made = nullptr;
    if (const TypeStamp* const known = made) return *known;
    auto own = std::make_unique<const TypeStamp>(rpc::fingerprint<T>());
    const TypeStamp* earlier = nullptr;
    return made.compare_exchange_strong(earlier, own.get()) ? *own.release() : *earlier;
  }

  static std::optional<T> decode_any(std::optional<std::string_view> stored) {
    return stored ? std::optional<T>{std::in_place, decode(*stored)} : std::optional<T>{};
  }

  Store store_;
};

}  // namespace pippin::kv
