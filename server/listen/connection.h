#pragma once

#include <optional>

#include "net/socket.h"
#include "server/protocol_session.h"

namespace pippin::serve {

/// Runs a `ProtocolSession` on a socket. One fiber reads and executes requests; another sends
/// replies, while there are any. So a client may write a long pipeline before it reads any reply.
class Connection final : public runtime::Tenant {
 public:
  Connection(Server& server, net::Socket socket, std::unique_ptr<ProtocolSession> session);
  ~Connection() override;

  void serve() override;
  void leave_core() override { socket_.emplace(std::move(socket()).leave_core()); }
  void say_goodbye() override;

 private:
  net::Socket& socket() { return *socket_; }  // NOLINT(*-optional-access): it is never empty.
  std::size_t unsent() const { return sending_.size() - sent_ + backlog_.size(); }

  void serve_requests(FiberGroup& sender);
  bool receive();
  void post_replies(FiberGroup& sender);
  void queue_replies();
  bool await_reader(std::size_t most_unsent);
  void send_all(Time deadline);
  void hang_up(Time deadline);

  Server& server_;
  std::optional<net::Socket> socket_;
  std::unique_ptr<ProtocolSession> session_;

  Buffer input_;
  std::size_t parsed_ = 0;
  std::size_t next_read_ = 4 * kKiB;
  bool has_input_ended_ = false;

  Buffer sending_;  // The kernel may be reading this buffer, so new replies go to `backlog_`.
  std::size_t sent_ = 0;
  Buffer backlog_;
  bool is_sending_ = false;
  bool is_broken_ = false;
  sched::WaitQueue awaiting_progress_;
};

}  // namespace pippin::serve
