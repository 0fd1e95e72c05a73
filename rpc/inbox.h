#pragma once

#include <map>

#include "base/fail.h"
#include "rpc/frame.h"
#include "rpc/link.h"
#include "sched/scheduler.h"

namespace pippin::rpc {

/// Throws `Errc::kCorrupt`, which ends the connection.
[[noreturn]] void report_breach(std::string_view what_it_sent, const Header& header);

/// Reads a connection's frames, and reassembles each message in its own `MessageBuffer`.
class Inbox {
 public:
  /// The receiver of the messages. Neither method parks.
  class Addressee {
   public:
    virtual ~Addressee() = default;

    /// Called before any memory is allocated for the message. Throws if the protocol does not allow
    /// this frame now.
    virtual void expect(const Header& header) = 0;

    virtual void deliver(const Header& header, MessageBuffer message) = 0;
  };

  Inbox(sched::Scheduler& scheduler, Link& link) : scheduler_{scheduler}, link_{link} {}

  /// Receives until the link fails, the peer breaks the protocol, or the fiber is cancelled.
  [[noreturn]] void run(Addressee& addressee);

  /// When the latest bytes came.
  Time last_arrival() const { return last_arrival_; }

 private:
  struct Incomplete {
    Header header;
    MessageBuffer message;
    std::size_t filled = 0;
  };

  void read(MutableBytes into) {
    if (into.size() > unread_.size()) return read_in_parts(into, false);
    if (!into.empty()) std::memcpy(into.data(), unread_.data(), into.size());
    unread_ = unread_.subspan(into.size());
  }

  void read_in_parts(MutableBytes into, bool is_slice);
  void read_slice(const Header& slice, Addressee& addressee);

  sched::Scheduler& scheduler_;
  Link& link_;
  Bytes unread_;
  Time last_arrival_{};
  std::map<std::uint16_t, Incomplete> incomplete_;
};

}  // namespace pippin::rpc
