#include "net/channel.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/fail.h"

namespace pippin::net {
namespace {

struct Header {
  static constexpr std::array kMagic{'P', 'I', 'P', 'N'};

  std::array<char, 4> magic = kMagic;
  std::uint16_t version = kProtocolVersion;
  std::uint16_t error = 0;  ///< An `Errc`, with its message as the payload; or 0.
  std::uint32_t size = 0;
};

constexpr std::size_t kLongestRefusal = 1024;

std::vector<std::byte> frame_of(std::uint16_t error, Bytes payload) {
  const Header header{.error = error, .size = static_cast<std::uint32_t>(payload.size())};
  std::vector<std::byte> frame(sizeof header + payload.size());
  std::ranges::copy(payload, std::ranges::copy(bytes_of(header), frame.begin()).out);
  return frame;
}

}  // namespace

Channel::Channel(Socket socket, Duration timeout) : stream_{std::move(socket)}, timeout_{timeout} {}

void Channel::refuse(const Error& error) {
  const std::string_view text = std::string_view{error.what()}.substr(0, kLongestRefusal);
  try {
    send_frame(static_cast<std::uint16_t>(error.code().value()), std::as_bytes(std::span{text}));
  } catch (const Error&) {
    // The peer is gone, which is often the very error that was being reported.
  }
}

void Channel::await_peer() { stream_.await_peer(); }

void Channel::send_frame(std::uint16_t error, Bytes payload) {
  stream_.send(frame_of(error, payload), deadline());
}

void Channel::try_to_send_frame(Bytes payload) noexcept {
  const std::vector<std::byte> frame = frame_of(0, payload);
  ::send(stream_.fd(), frame.data(), frame.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void Channel::receive_frame(MutableBytes payload) {
  const Time limit = deadline();
  Header header;
  stream_.receive(mutable_bytes_of(header), limit);
  if (header.magic != Header::kMagic) {
    fail(Errc::kIncompatible, "it does not speak Pippin's protocol; check the address");
  }
  if (header.version != kProtocolVersion) {
    fail(Errc::kIncompatible,
         "it speaks version {} of the protocol and this side version {}; run the same release on "
         "both",
         header.version, kProtocolVersion);
  }
  if (header.error == 0 ? header.size != payload.size() : header.size > kLongestRefusal) {
    fail(Errc::kIncompatible, "it sent a message of {} bytes where {} were due", header.size,
         payload.size());
  }
  if (header.error == 0) return stream_.receive(payload, limit);

  std::string text(header.size, '\0');
  stream_.receive(std::as_writable_bytes(std::span{text}), limit);
  std::ranges::replace_if(
      text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  throw Error{static_cast<Errc>(header.error), text};
}

}  // namespace pippin::net
