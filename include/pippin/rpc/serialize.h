#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pippin/error.h>
#include <pippin/rpc/fields.h>
#include <pippin/rpc/wire/message.h>

// Turns plain structs into bytes and back. It needs no runtime, and any thread may use it. Encoding
// throws `Errc::kInvalidArgument` for a value past a limit. Decoding throws `Errc::kCorrupt` for
// bytes that are not a valid encoding of the type, and has then changed and allocated nothing.
namespace pippin::rpc {

/// A message as a gather list, for `writev` or a NIC. The large pieces point into the encoded
/// value, so the list is valid only as long as that value's bytes. A `Gather` that is reused does
/// not allocate again.
class Gather {
 public:
  /// Strings and runs of numbers that are shorter than `copy_below` bytes are copied together.
  explicit Gather(std::size_t copy_below = 256) : copy_below_{copy_below != 0 ? copy_below : 1} {}
  Gather(Gather&&) = default;
  Gather& operator=(Gather&&) = default;
  ~Gather() = default;

  /// No piece is empty.
  std::span<const std::span<const std::byte>> pieces() const { return pieces_; }

  /// The total size of the pieces.
  std::size_t size() const { return size_; }

 private:
  template <class T>
  friend void encode(const T& value, Gather& into);

  std::size_t copy_below_;
  std::size_t size_ = 0;
  std::vector<std::byte> copies_;
  wire::Writer::Pieces pieces_;
};

template <class T>
std::size_t encoded_size(const T& value) {
  return wire::Message<T>::measure(value, SIZE_MAX).size;
}

/// Replaces what `into` held.
template <class T>
void encode(const T& value, Gather& into) {
  const wire::Extent extent = wire::Message<T>::measure(value, into.copy_below_);
  into.pieces_.clear();
  if (into.copies_.size() < extent.copied()) into.copies_.resize(extent.copied());
  std::byte* const start = into.copies_.data();
  wire::Writer writer{start, into.copy_below_, into.pieces_, start};
  writer.list_up_to(wire::Message<T>::write(value, start, writer));
  into.size_ = extent.size;
}

/// Deleted, because the list would point into a temporary.
template <class T>
  requires wire::kHasOwnRuns<T>
void encode(const T&& value, Gather& into) = delete;

/// Encodes in one piece, at the start of `into`, and returns the part that was written. Throws
/// `Errc::kInvalidArgument` if `into` is shorter than `encoded_size(value)`.
template <class T>
std::span<std::byte> encode(const T& value, std::span<std::byte> into) {
  const std::size_t size = encoded_size(value);
  if (size > into.size()) wire::refuse_to_encode(wire::Fault::kTruncated, size);
  wire::Writer writer{into.data()};
  wire::Message<T>::write(value, into.data(), writer);
  return into.first(size);
}

template <class T>
std::vector<std::byte> encode(const T& value) {
  std::vector<std::byte> bytes(encoded_size(value));
  wire::Writer writer{bytes.data()};
  wire::Message<T>::write(value, bytes.data(), writer);
  return bytes;
}

/// The views in `into` point into `bytes`. Its strings and vectors keep their capacity.
template <class T>
void decode(std::span<const std::byte> bytes, T& into) {
  wire::Message<T>::read(bytes, into);
}

template <class T>
T decode(std::span<const std::byte> bytes) {
  T value{};
  decode(bytes, value);
  return value;
}

/// Deleted, because the views would point into a temporary.
template <class T>
  requires wire::kHasViews<T>
T decode(std::vector<std::byte>&& bytes) = delete;

/// The type as the wire sees it, such as `{u32,[u8]}`.
template <class T>
std::string fingerprint() {
  return wire::Message<T>::fingerprint();
}

/// Whether two fingerprints are the same, except for `Added` fields that only one of them has.
bool are_compatible(std::string_view one, std::string_view other);

}  // namespace pippin::rpc
