#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <pippin/rpc/wire/message.h>

// The type-erased interface between the templates for calls and handlers, and the compiled library.
namespace pippin::rpc::wire {

/// Pooled memory for one message, aligned for any field that fits it. Any thread may destroy it.
class MessageBuffer {
 public:
  MessageBuffer() = default;
  explicit MessageBuffer(std::size_t size);
  MessageBuffer(MessageBuffer&& other) noexcept : bytes_{std::exchange(other.bytes_, {})} {}
  MessageBuffer& operator=(MessageBuffer other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MessageBuffer() {
    if (!bytes_.empty()) release();
  }

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  void release() noexcept;

  std::span<std::byte> bytes_;
};

/// A value that is to be sent.
struct Outgoing {
  template <class T>
  static Outgoing of(const T& value) {
    return {&value,
            [](const void* any, std::size_t copy_below) {
              return Message<T>::measure(*static_cast<const T*>(any), copy_below);
            },
            [](const void* any, std::byte* out, Writer& writer) {
              return Message<T>::write(*static_cast<const T*>(any), out, writer);
            }};
  }

  const void* value;
  Extent (*measure)(const void* value, std::size_t copy_below);
  std::byte* (*write)(const void* value, std::byte* out, Writer& writer);
};

/// A method's name and fingerprints. Signatures are interned, and live as long as the process.
struct Signature {
  static const Signature& of(std::string_view name, std::string request, std::string response);

  std::string name;
  std::string request;
  std::string response;
  std::size_t index;  ///< Signatures are numbered from 0.
};

}  // namespace pippin::rpc::wire
