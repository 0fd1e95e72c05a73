#pragma once

#include <atomic>
#include <csignal>
#include <string>

#include "base/file_descriptor.h"
#include "base/mapping.h"
#include "rdma/verb.h"

// How a node fences a client that has the node's memory mapped, and may be stalled at any
// instruction.
//
// The node clears the client's permit, a word in shared memory, and has the kernel send a signal to
// the client's thread. That thread runs the handler before any other instruction, and the handler
// replaces the process's mappings with private zero pages. The client checks its permit before each
// doorbell, and again before it trusts the doorbell's results.
namespace pippin::rdma::shm {

/// A memory node as one process has it mapped.
struct Memory {
  Mapping region;
  Mapping mailboxes;
};

/// The client's side of fencing. It belongs to the thread that created it.
class Permit {
 public:
  /// `memory` must outlive it.
  Permit(const Memory& memory, ClientId client, std::string url);
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;
  ~Permit();

  /// The node sends the signal by writing to this socket.
  const FileDescriptor& alarm() const { return nodes_end_; }

  [[noreturn]] void report_revoked() const;

  /// The permit word. It holds the client's incarnation until the client is fenced.
  const std::atomic<std::uint16_t>& word() const { return word_; }

 private:
  static bool detach_revoked(const ucontext_t& interrupted) noexcept;

  std::string url_;
  const Memory& memory_;
  const std::atomic<std::uint16_t>& word_;
  std::uint16_t incarnation_;
  FileDescriptor own_end_;
  FileDescriptor nodes_end_;
  std::atomic<Permit*> next_;  // The next in this thread's list of permits.
};

/// The node's side: returns once the client's thread can execute nothing but the handler. Parks.
void interrupt_client(const FileDescriptor& alarm);

}  // namespace pippin::rdma::shm
