#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>

#include <pippin/runtime/runtime.h>

#include "runtime/service.h"
#include "sched/fiber_state.h"

namespace pippin::runtime {

class Core;

/// One system call that may have to wait.
struct IoRequest {
  enum class Kind : std::uint8_t {
    kReceive,
    kReceiveMessage,  ///< `data` is a `msghdr`.
    kAwaitReadable,
    kSend,
    kSendMessage,
    kAwaitWritable,
    kReadFile,
    kWriteFile,
    kSyncFile,
  };

  bool is_inbound() const { return kind < Kind::kSend; }
  bool is_for_file() const { return kind >= Kind::kReadFile; }
  const sched::WaitKind& wait_kind() const;

  /// Makes the call now. Returns its result or minus its `errno`. Blocks only for a file.
  long attempt() const;

  Kind kind{};
  int fd = -1;
  void* data = nullptr;
  std::size_t size = 0;  ///< At most `kLargestTransfer`.
  std::uint64_t offset = 0;

  static constexpr std::size_t kLargestTransfer = std::size_t{1} << 30;
};

/// What a reactor remembers of one socket, kept with the socket.
struct IoHistory {
  /// The identity of the core whose epoll has the socket. Another core may have connected it.
  std::uint64_t registered_with = 0;
  bool drained = false;  ///< The last receive took all there was.
};

/// A core's interface for I/O on sockets and files, by io_uring or epoll.
class Reactor : public Service {
 public:
  /// What `perform` returns at the deadline. TCP has its own use for `ETIMEDOUT`.
  static constexpr long kPastDeadline = -ETIME;

  /// Throws `Errc::kUnavailable` if the kind that was asked for is refused.
  static std::unique_ptr<Reactor> open(Core& core, Io kind);

  virtual std::string_view name() const = 0;
  void report(Metrics& metrics) const final;

  /// Parks until the call has been made, and returns its result or minus its `errno`. Throws
  /// `Cancelled`, but never once bytes have moved. A socket must be non-blocking.
  virtual long perform(const IoRequest& request, IoHistory& history, Time deadline) = 0;

  /// Call before a socket moves to another core. The socket must have no request in flight.
  virtual void forget(int /*fd*/, IoHistory& /*history*/) {}

 protected:
  std::uint64_t requests_ = 0;
  std::uint64_t calls_ = 0;
};

/// False in a build without liburing.
extern const bool kUringIsBuiltIn;

/// Returns null, with the `errno` in `refusal`, if the kernel has no suitable io_uring.
std::unique_ptr<Reactor> open_uring(Core& core, int& refusal);
std::unique_ptr<Reactor> open_epoll(Core& core);

/// 0 if this process may use io_uring, else the `errno` of the refusal.
int probe_uring();

/// The system's message for an `errno`, in lower case. Adds the remedy if descriptors have run out.
std::string io_failure(int number);

}  // namespace pippin::runtime
