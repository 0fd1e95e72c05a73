#pragma once

#include <pippin/net/packet.h>
#include <pippin/sched/wait_queue.h>

#include "base/ring.h"

namespace pippin::net::stack {

/// One socket's queue of received datagrams.
class Mailbox {
 public:
  static constexpr std::size_t kMostDatagrams = 1'024;
  static constexpr std::size_t kMostBytes = std::size_t{2} * 1024 * 1024;

  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { clear(); }

  bool has_mail() const { return !datagrams_.empty(); }
  std::size_t size() const { return datagrams_.size(); }

  bool has_room_for(std::size_t bytes) const {
    return datagrams_.size() < kMostDatagrams && bytes_ + bytes <= kMostBytes;
  }

  [[gnu::always_inline]] void push(const raw::Contents& datagram) {
    datagrams_.push_or_grow(datagram);
    bytes_ += datagram.size;
    readers.wake_all();
  }

  raw::Contents pop() {
    bytes_ -= datagrams_.front().size;
    return datagrams_.pop();
  }

  void clear() {
    while (has_mail()) raw::release(pop());
  }

  raw::Peer only_from;  ///< The connected peer. If its port is 0, any sender is accepted.
  sched::WaitQueue readers;
  bool is_served = true;  ///< False once the stack has stopped.

 private:
  Ring<raw::Contents> datagrams_;
  std::size_t bytes_ = 0;
};

}  // namespace pippin::net::stack
