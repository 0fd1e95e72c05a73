#pragma once

#include <string>

#include "base/ring.h"
#include "rdma/tcp/wire.h"
#include "sched/wait_list.h"

namespace pippin::rdma::tcp {

/// A client's TCP connection to a memory node. A doorbell writes to the socket at once. One fiber
/// writes whatever did not fit in the socket's buffer, and another reads the responses.
class StreamTransport final : public Transport, private Node {
 public:
  StreamTransport(runtime::Core& core, std::unique_ptr<net::Pipe> pipe,
                  const Membership& membership, std::string url, Duration timeout);
  ~StreamTransport() override { stop(); }

  Traits traits() const override { return {.keeps_order = true}; }
  Node& node() override { return *this; }

  void submit(Doorbell verbs) override;
  std::size_t reap() override;
  void register_memory(MutableBytes /*memory*/) override {}

  bool send(ClientId to, Bytes message) override;
  bool receive(FunctionRef<void(Bytes)> deliver) override;
  bool prepare_to_sleep() noexcept override;

  void abort() noexcept override { lose("the connection failed"); }
  void stop() noexcept override;

 private:
  /// Where the result of a request goes.
  struct Expected {
    std::byte* local;
    std::uint32_t size;
    bool ends_verb;
  };

  struct QueuedMessage {
    std::uint32_t size;
    std::array<std::byte, kMaxMessageSize> bytes;
  };

  const Membership& membership() const override { return membership_; }
  NodeReply ask(const NodeRequest& request) override;
  void check() const override;
  void leave() noexcept override { abort(); }

  void flush();
  void encode_piece();
  bool try_append(const Request& request, Bytes body);
  void write_backlog();
  void read_frames();
  void take_frame(const Frame& frame, Bytes body);
  void start(const char* name, void (StreamTransport::*work)());
  void lose(std::string_view why) noexcept;

  sched::Scheduler& scheduler_;
  std::unique_ptr<net::Pipe> pipe_;
  Membership membership_;
  std::string url_;
  Duration timeout_;
  std::string lost_because_;

  Ring<const Verb*> unwritten_;
  std::size_t written_of_first_ = 0;
  ByteQueue outgoing_;
  bool is_blocked_ = false;  // The socket is full, and the writer fiber has taken over.
  sched::WaitList writer_{scheduler_};

  ByteQueue incoming_;
  Ring<Expected> expected_;
  std::size_t completed_ = 0;
  Ring<QueuedMessage> messages_;

  sched::LocalMutex one_request_{scheduler_};
  sched::WaitList asker_{scheduler_};
  std::optional<NodeReply> reply_;
  sched::FiberSet fibers_;
};

}  // namespace pippin::rdma::tcp
