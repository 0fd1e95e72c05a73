#include "server/listen/connection.h"

#include <sys/socket.h>

#include "base/scope_guard.h"

namespace pippin::serve {

using namespace std::chrono_literals;

Connection::Connection(Server& server, net::Socket socket, std::unique_ptr<ProtocolSession> session)
    : server_{server}, socket_{std::move(socket)}, session_{std::move(session)} {
  session_->addresses = fmt::format("addr={} laddr={}", socket_->peer_address().to_string(),
                                    socket_->local_address().to_string());
  ++server_.connections;
}

Connection::~Connection() { --server_.connections; }

void Connection::serve() {
  set_fiber_name("client");
  server_.core_state().connections.push_back(*session_);
  const ScopeGuard unlist{[this] { session_->unlink(); }};
  try {
    is_sending_ = false;
    FiberGroup sender;
    serve_requests(sender);
    sender.cancel();
    sender.join();
    if (!is_broken_ && !has_input_ended_) hang_up(Clock::now() + 1s);
  } catch (const Error& error) {
    if (error.code() != Errc::kConnectionLost && error.code() != Errc::kTimedOut) throw;
  }
}

void Connection::serve_requests(FiberGroup& sender) {
  ProtocolSession& session = *session_;
  post_replies(sender);  // Replies may be left from before the connection moved to this core.
  while (await_reader(server_.settings().max_unread)) {
    if (session.done() == session.taken()) {
      std::string_view rest = input_.text().substr(parsed_);
      session.take_requests(rest);
      parsed_ = input_.size() - rest.size();
    }
    if (session.done() != session.taken()) {
      session.proceed();
      if (session.replies.size() < ProtocolSession::kEnoughReplies) continue;
      post_replies(sender);
      yield();
      continue;
    }
    post_replies(sender);
    if (session.is_over() || !receive()) {
      await_reader(0);
      return;
    }
  }
}

/// Returns false at the end of the stream.
bool Connection::receive() {
  constexpr std::size_t kLongestRead = 64 * kKiB;
  input_.drop_front(std::exchange(parsed_, 0));
  const Duration idle = server_.settings().idle_timeout;
  const std::span<char> room = input_.room(next_read_);
  const std::size_t size = socket().receive_some(std::as_writable_bytes(room),
                                                 idle == 0s ? sched::kNever : Clock::now() + idle);
  input_.end_at(room.data() + size);
  if (size == room.size()) next_read_ = std::min(2 * next_read_, kLongestRead);
  has_input_ended_ = size == 0;
  return size != 0;
}

void Connection::queue_replies() {
  Buffer& replies = session_->replies;
  backlog_.empty() ? backlog_.swap_contents(replies) : backlog_.append(replies.text());
  replies.clear();
}

void Connection::post_replies(FiberGroup& sender) {
  if (!session_->replies.empty()) queue_replies();
  if (is_sending_ || unsent() == 0) return;
  is_sending_ = true;
  sender.spawn([this] {
    try {
      send_all(sched::kNever);
    } catch (const Error&) {
      is_broken_ = true;
      awaiting_progress_.wake_all();
    }
    is_sending_ = false;
  });
}

void Connection::send_all(Time deadline) {
  while (unsent() != 0) {
    if (sending_.empty()) sending_.swap_contents(backlog_);
    sent_ += socket().send_some(std::as_bytes(std::span{sending_.text().substr(sent_)}), deadline);
    if (sent_ == sending_.size()) {
      sending_.clear();
      sent_ = 0;
    }
    awaiting_progress_.wake_all();
  }
}

/// Returns false if the client has gone, or has stopped reading.
bool Connection::await_reader(std::size_t most_unsent) {
  static constexpr sched::WaitKind kReader{"a client to read its replies", sched::Reach::kWorld};
  constexpr Duration kTimeout = 10s;
  while (unsent() > most_unsent && !is_broken_) {
    if (awaiting_progress_.wait(kReader, Clock::now() + kTimeout)) continue;
    ++server_.core_state().counters.not_reading;
    is_broken_ = true;
  }
  return !is_broken_;
}

// Closing with unread requests would reset the connection, and the client might lose the last
// replies. So this shuts down the sending side first, and discards the remaining input.
void Connection::hang_up(Time deadline) {
  ::shutdown(socket().fd(), SHUT_WR);
  std::array<std::byte, 4 * kKiB> ignored;
  while (Clock::now() < deadline && socket().receive_some(ignored, deadline) != 0) {
  }
}

void Connection::say_goodbye() {
  try {
    queue_replies();
    const bool is_busy = unsent() != 0;
    send_all(Clock::now() + 1s);
    if (is_busy) hang_up(Clock::now() + 100ms);
  } catch (const Error&) {
    // The client has gone, or has not read its replies in time.
  }
}

}  // namespace pippin::serve
