#include "net/control.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>

namespace pippin::net {
namespace {

/// A one-byte message with control space for one file descriptor.
struct FileMessage {
  FileMessage() = default;
  FileMessage(const FileMessage&) = delete;
  FileMessage& operator=(const FileMessage&) = delete;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

[[noreturn]] void report_end() { fail(Errc::kConnectionLost, "it closed the connection"); }

}  // namespace

ControlStream::ControlStream(Socket socket) : socket_{std::move(socket)} {
  if (local_address().family() == AF_UNIX) return;
  // A host that loses power sends nothing. Keep-alive probes detect that within about five seconds.
  // No probes are sent while data is unacknowledged, so `TCP_USER_TIMEOUT` covers that case.
  socket_.set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
  socket_.set_option(IPPROTO_TCP, TCP_KEEPIDLE, 2);
  socket_.set_option(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  socket_.set_option(IPPROTO_TCP, TCP_KEEPCNT, 3);
  socket_.set_option(IPPROTO_TCP, TCP_USER_TIMEOUT, 5'000);
}

void ControlStream::receive(MutableBytes bytes, Time deadline) {
  if (!socket_.receive_all(bytes, deadline)) report_end();
}

void ControlStream::send_file(const FileDescriptor& file, Time deadline) {
  FileMessage message;
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = file.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  socket_.send_message(message.header, deadline);
}

FileDescriptor ControlStream::receive_file(Time deadline) {
  FileMessage message;
  if (socket_.receive_message(message.header, deadline) == 0) report_end();
  const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) {
    fail(Errc::kConnectionLost, "no file descriptor arrived, so ulimit -n may be too low");
  }
  return FileDescriptor{load<int>(reinterpret_cast<const std::byte*>(CMSG_DATA(rights)))};
}

bool ControlStream::peer_is_same_user() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

}  // namespace pippin::net
