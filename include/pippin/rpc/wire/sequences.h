#pragma once

#include <algorithm>
#include <string_view>

#include <pippin/rpc/fields.h>
#include <pippin/rpc/wire/scalars.h>
#include <pippin/rpc/wire/search.h>

// Strings, spans, vectors and lists. All have the same encoding, which starts with a count. Unless
// the count is 0, the items follow. Numbers are preceded by zeros that align them, and items of
// varying size by their total size.
namespace pippin::rpc::wire {

template <class T, std::size_t kWished = 1>
struct SequenceCodec {
  using Parts = Types<T>;
  static constexpr std::size_t kLeast = sizeof(Length);
  static constexpr bool kPlain = false;
  static constexpr std::size_t kAlignment = Number<T> ? std::max(sizeof(T), kWished) : 1;

  struct Place {
    std::size_t count;
    const std::byte* first;
    const std::byte* end;
  };

  template <class Items>
  static void measure(const Items& items, Extent& extent) {
    extent.size += sizeof(Length);
    if (items.size() == 0) return;
    if constexpr (Number<T>) {
      extent.size += fill_at(extent.size, kAlignment);
      extent.add_run(items.size() * sizeof(T));
    } else if constexpr (Codec<T>::kPlain) {
      extent.size += items.size() * least_of_item();
    } else {
      extent.size += sizeof(Length);
      extent.descend();
      for (const T& item : items) Codec<T>::measure(item, extent);
      --extent.depth;
    }
  }

  template <class Items>
  static std::byte* write(const Items& items, std::byte* out, Writer& writer) {
    const std::size_t count = items.size();
    out = put(static_cast<Length>(count), out);
    if (count == 0) return out;
    if constexpr (Number<T>) {
      out = std::fill_n(out, fill_at(writer.offset_of(out), kAlignment), std::byte{0});
      return writer.add_run(items.data(), count * sizeof(T), out);
    } else {
      const auto write_items = [&](std::byte* place) {
        for (const T& item : items) place = Codec<T>::write(item, place, writer);
        return place;
      };
      return Codec<T>::kPlain ? write_items(out) : writer.with_length(out, write_items);
    }
  }

  static const std::byte* check(const std::byte* in, Checker& checker) {
    const std::size_t count = checker.take<Length>(in);
    if (count == 0) return in;
    if constexpr (Codec<T>::kPlain) {
      return checker.skip(in, fill_before(in, checker.origin) + count * least_of_item());
    } else {
      // Each item takes at least one byte, so a bogus count soon runs into the end of the message.
      checker.descend(in);
      in = checker.with_length(in, [&](const std::byte* place) {
        for (std::size_t i = 0; i < count; ++i) place = Codec<T>::check(place, checker);
        return place;
      });
      --checker.depth;
      return in;
    }
  }

  static Place locate(const std::byte* in, const std::byte* origin) {
    const std::size_t count = peek<Length>(in);
    in += sizeof(Length);
    if (count == 0) return {0, in, in};
    if constexpr (Codec<T>::kPlain) {
      in += fill_before(in, origin);
      return {count, in, in + count * least_of_item()};
    } else {
      return {count, in + sizeof(Length), in + sizeof(Length) + peek<Length>(in)};
    }
  }

  static void describe(Describer& describer) {
    describer.text += '[';
    Codec<T>::describe(describer);
    if (kAlignment > sizeof(T)) describer.text += '@' + std::to_string(kAlignment);
    describer.text += ']';
  }

 private:
  static constexpr std::size_t least_of_item() {
    static_assert(Codec<T>::kLeast != 0, "a sequence of empty items cannot be sent; send its size");
    return Codec<T>::kLeast;
  }

  static std::size_t fill_before(const std::byte* in, const std::byte* origin) {
    return fill_at(static_cast<std::size_t>(in - origin), kAlignment);
  }
};

template <class View, class T, std::size_t kWished = 1>
struct ViewCodec : SequenceCodec<T, kWished> {
  using Sequence = SequenceCodec<T, kWished>;
  static constexpr bool kBorrows = true;

  static const std::byte* check(const std::byte* in, Checker& checker) {
    const std::byte* const end = Sequence::check(in, checker);
    const bool is_empty = end == in + sizeof(Length);
    if (reinterpret_cast<std::uintptr_t>(checker.origin) % Sequence::kAlignment != 0 && !is_empty) {
      checker.refuse(Fault::kMisaligned, in, Sequence::kAlignment);
    }
    return end;
  }

  static const std::byte* load(const std::byte* in, View& view, const std::byte* origin) {
    const auto [count, first, end] = Sequence::locate(in, origin);
    const bool is_there = Sequence::kAlignment == 1 || count != 0;
    view = View(is_there ? reinterpret_cast<const T*>(first) : nullptr, count);
    return end;
  }
};

template <class Container, class T = typename Container::value_type>
struct ContainerCodec : SequenceCodec<T> {
  static constexpr bool kOwnsRun = Number<T>;

  static const std::byte* check(const std::byte* in, Checker& checker) {
    const std::byte* const end = SequenceCodec<T>::check(in, checker);
    checker.heap += std::size_t{peek<Length>(in)} * sizeof(T);
    return end;
  }

  static const std::byte* load(const std::byte* in, Container& items, const std::byte* origin) {
    auto [count, next, end] = SequenceCodec<T>::locate(in, origin);
    if constexpr (Number<T> && sizeof(T) == 1) {
      const auto* const first = reinterpret_cast<const T*>(next);
      items.assign(first, first + count);
    } else if constexpr (std::is_same_v<T, bool>) {
      items.assign(reinterpret_cast<const char*>(next), reinterpret_cast<const char*>(end));
    } else {
      items.resize(count);
      for (T& item : items) next = Codec<T>::load(next, item, origin);
    }
    return end;
  }
};

template <>
struct Codec<std::string_view> : ViewCodec<std::string_view, char> {};

template <Number T>
struct Codec<std::span<const T>> : ViewCodec<std::span<const T>, T> {};

template <std::size_t kWished>
struct Codec<Aligned<std::string_view, kWished>> : ViewCodec<std::string_view, char, kWished> {};

template <Number T, std::size_t kWished>
struct Codec<Aligned<std::span<const T>, kWished>> : ViewCodec<std::span<const T>, T, kWished> {};

template <>
struct Codec<std::string> : ContainerCodec<std::string> {};

template <class T>
struct Codec<std::vector<T>> : ContainerCodec<std::vector<T>> {};

template <class T>
struct Codec<List<T>> : SequenceCodec<T> {
  static constexpr bool kBorrows = true;

  static std::byte* write(const List<T>& list, std::byte* out, Writer& writer) {
    if constexpr (Number<T>) {
      // Whether or not the list is encoded, its numbers are contiguous, but they may be unaligned.
      struct Run {
        const void* data() const { return whole.data_; }
        std::size_t size() const { return whole.size_; }
        const List<T>& whole;
      };
      return SequenceCodec<T>::write(Run{list}, out, writer);
    } else {
      return with_items(list, writer.copy_below(),
                        [&](auto items) { return SequenceCodec<T>::write(items, out, writer); });
    }
  }

  static void measure(const List<T>& list, Extent& extent) {
    with_items(list, extent.copy_below,
               [&](auto items) { SequenceCodec<T>::measure(items, extent); });
  }

  static const std::byte* load(const std::byte* in, List<T>& list, const std::byte* origin) {
    const auto [count, first, end] = SequenceCodec<T>::locate(in, origin);
    list.data_ = first;
    list.size_ = count;
    list.message_ = origin;
    return end;
  }

 private:
  /// Calls `fn` with the list's items. A received list decodes each item into a temporary, which a
  /// gather list must not point into, so copying is forced meanwhile.
  template <class Fn>
  static auto with_items(const List<T>& list, std::size_t& copy_below, Fn fn) {
    if (list.message_ == nullptr)
      return fn(std::span{static_cast<const T*>(list.data_), list.size_});
    struct Restore {
      ~Restore() { place = before; }
      std::size_t& place;
      std::size_t before;
    } const restore{copy_below, copy_below};
    if (kHasOwnRuns<T>) copy_below = SIZE_MAX;
    return fn(list);
  }
};

}  // namespace pippin::rpc::wire
