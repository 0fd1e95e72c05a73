#pragma once

#include <atomic>
#include <csignal>
#include <string>

#include "base/file_descriptor.h"
#include "base/mapping.h"
#include "rdma/verb.h"

// How a node fences a client that has its memory mapped, and stands still at any instruction.
//
// The node clears the client's permit, a word in shared memory, and has the kernel send a signal to
// the client's thread. That thread runs the handler before any other instruction, and the handler
// replaces the process's mappings by private zeros. The client reads its permit before each
// doorbell, and again before it believes what the doorbell has found.
namespace pippin::rdma::shm {

/// A memory node as one process has it mapped.
struct Memory {
  Mapping region;
  Mapping mailboxes;
};

/// The client's side. It belongs to the thread that made it.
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

  /// Holds the client's generation until it is fenced.
  const std::atomic<std::uint16_t>& word() const { return word_; }

 private:
  static bool detach_revoked(const ucontext_t& interrupted) noexcept;

  std::string url_;
  const Memory& memory_;
  const std::atomic<std::uint16_t>& word_;
  std::uint16_t incarnation_;
  FileDescriptor own_end_;
  FileDescriptor nodes_end_;
  std::atomic<Permit*> next_;  // Of this thread's.
};

/// The node's side: returns once the client's thread can execute nothing but the handler. Parks.
void interrupt_client(const FileDescriptor& alarm);

}  // namespace pippin::rdma::shm
