#include "rdma/tcp/transport.h"

#include <mutex>

#include "rdma/node/remote_node.h"

namespace pippin::rdma::tcp {

StreamTransport::StreamTransport(runtime::Core& core, std::unique_ptr<net::Pipe> pipe,
                                 const Membership& membership, std::string url, Duration timeout)
    : scheduler_{core.scheduler()},
      pipe_{std::move(pipe)},
      membership_{membership},
      url_{std::move(url)},
      timeout_{timeout} {
  start("tcp reader", &StreamTransport::read_frames);
  try {
    start("tcp writer", &StreamTransport::write_backlog);
  } catch (const Error&) {
    stop();
    throw;
  }
}

void StreamTransport::start(const char* name, void (StreamTransport::*work)()) {
  const auto body = [this, work] {
    try {
      (this->*work)();
    } catch (const Error& error) {
      lose(error.what());
    }
  };
  scheduler_.spawn(fibers_, {sched::Role::kService}, body).set_name(name);
}

void StreamTransport::stop() noexcept {
  abort();
  if (!fibers_.has_ended()) scheduler_.wait_for(fibers_);
}

// Requests that the kernel has already accepted may still be executed. The node keeps the client in
// its node state until it has read the end of the stream, so they all execute before the client
// counts as fenced.
void StreamTransport::lose(std::string_view why) noexcept {
  if (lost_because_.empty()) lost_because_ = why;
  pipe_->shut_down();
  writer_.wake_all();
  asker_.wake_all();
}

void StreamTransport::check() const {
  if (lost_because_.empty()) [[likely]]
    return;
  report_lost_node(url_, lost_because_);
}

void StreamTransport::submit(Doorbell verbs) {
  for (const Verb& verb : verbs) unwritten_.push_or_grow(&verb);
  flush();
}

void StreamTransport::flush() {
  try {
    while (!is_blocked_ && lost_because_.empty() && !(unwritten_.empty() && outgoing_.empty())) {
      outgoing_.room();
      while (!unwritten_.empty() && outgoing_.unread().size() < kFullFrame) encode_piece();
      outgoing_.drop(pipe_->offer(outgoing_.unread()));
      is_blocked_ = !outgoing_.empty();
      if (is_blocked_) writer_.wake_one();
    }
  } catch (const Error& error) {
    lose(error.what());
  }
}

void StreamTransport::encode_piece() {
  const Verb& verb = *unwritten_.front();
  const std::uint64_t offset = verb.remote.offset + written_of_first_;
  std::size_t length = verb.length - written_of_first_;
  if (length > kLongestPiece) length = kLongestPiece - offset % kLongestPiece;
  const bool is_chain = verb.opcode == Opcode::kSwapChain;
  const Request request{static_cast<std::uint32_t>(verb.opcode),
                        static_cast<std::uint32_t>(is_chain ? verb.chain().size() : length),
                        offset};
  std::byte* const local = verb.local + written_of_first_;
  outgoing_.append(bytes_of(request));
  if (is_chain) {
    outgoing_.append(verb.chain());
  } else if (verb.is_atomic()) {
    const std::array operands{verb.operand, verb.compare};
    outgoing_.append(bytes_of(operands).first(request.body_size()));
  } else {
    outgoing_.append({local, request.body_size()});
  }

  written_of_first_ += length;
  const bool ends_verb = written_of_first_ == verb.length;
  expected_.push_or_grow({local, static_cast<std::uint32_t>(request.result_size()), ends_verb});
  if (!ends_verb) return;
  unwritten_.pop();
  written_of_first_ = 0;
}

void StreamTransport::write_backlog() {
  while (lost_because_.empty()) {
    if (!is_blocked_) {
      writer_.wait();
      continue;
    }
    pipe_->await_writable(sched::after(scheduler_.now(), timeout_));
    is_blocked_ = false;
    flush();
  }
}

bool StreamTransport::try_append(const Request& request, Bytes body) {
  if (outgoing_.room().size() < sizeof request + body.size()) return false;
  outgoing_.append(bytes_of(request));
  outgoing_.append(body);
  return true;
}

// The message is only buffered. It is sent with the next doorbell, or at the end of the loop's
// turn.
bool StreamTransport::send(ClientId to, Bytes message) {
  return outgoing_.unread().size() < kFullFrame &&
         try_append({Request::kMessage, static_cast<std::uint32_t>(message.size()),
                     std::bit_cast<std::uint32_t>(to)},
                    message);
}

NodeReply StreamTransport::ask(const NodeRequest& request) {
  const std::scoped_lock turn{one_request_};
  check();
  reply_.reset();
  require(try_append({Request::kRequest, sizeof request, 0}, bytes_of(request)),
          "verbs and messages have left no room for a request");
  flush();
  for (const Time limit = sched::after(scheduler_.now(), timeout_); !reply_; check()) {
    if (lost_because_.empty() && asker_.wait(limit) == sched::Woken::kByDeadline && !reply_)
      lose("it did not answer in time");
  }
  return *reply_;
}

void StreamTransport::read_frames() {
  // A wait counts toward the time-out only if a result was already outstanding when it began.
  // Otherwise idle time would count against a verb that has only just been sent.
  for (unsigned silent_waits = 0; lost_because_.empty();) {
    const bool is_due = !expected_.empty();
    try {
      incoming_.extend(
          pipe_->receive_some(incoming_.room(), sched::after(scheduler_.now(), timeout_ / 4)));
      silent_waits = 0;
    } catch (const Error& error) {
      if (error.code() != Errc::kTimedOut) throw;
      silent_waits = is_due ? silent_waits + 1 : 0;
      if (silent_waits == 4) fail(Errc::kTimedOut, "it has completed no verb for too long");
    }
    while (lost_because_.empty() && incoming_.unread().size() >= sizeof(Frame)) {
      const auto frame = load<Frame>(incoming_.unread().data());
      if (frame.size > kFullFrame + kLongestPiece) fail(Errc::kCorrupt, "it sent too long a frame");
      if (incoming_.unread().size() < sizeof frame + frame.size) break;
      take_frame(frame, incoming_.unread().subspan(sizeof frame, frame.size));
      incoming_.drop(sizeof frame + frame.size);
    }
  }
}

void StreamTransport::take_frame(const Frame& frame, Bytes body) {
  constexpr std::size_t kMostMessages = 65'536;
  const auto expect = [](bool holds) {
    if (!holds) fail(Errc::kCorrupt, "it sent a frame that was not due");
  };
  switch (frame.kind) {
    case Frame::Kind::kResults:
      for (unsigned left = frame.verbs; left != 0; --left) {
        expect(!expected_.empty() && expected_.front().size <= body.size());
        const Expected result = expected_.pop();
        if (result.size != 0) std::memcpy(result.local, body.data(), result.size);
        body = body.subspan(result.size);
        completed_ += result.ends_verb ? 1 : 0;
      }
      return;
    case Frame::Kind::kMessage: {
      expect(body.size() <= kMaxMessageSize);
      QueuedMessage message{frame.size, {}};
      std::ranges::copy(body, message.bytes.begin());
      if (messages_.size() < kMostMessages) messages_.push_or_grow(message);
      return;
    }
    case Frame::Kind::kReply:
      expect(body.size() == sizeof(NodeReply));
      reply_ = load<NodeReply>(body.data());
      return asker_.wake_all();
    case Frame::Kind::kRefusal:
      fail(Errc::kDenied, "it refused a request: {}", quote(as_text(body)));
  }
  expect(false);
}

std::size_t StreamTransport::reap() { return std::exchange(completed_, 0); }

bool StreamTransport::receive(FunctionRef<void(Bytes)> deliver) {
  const bool any = !messages_.empty();
  while (!messages_.empty()) {
    const QueuedMessage message = messages_.pop();
    deliver({message.bytes.data(), message.size});
  }
  flush();
  return any;
}

bool StreamTransport::prepare_to_sleep() noexcept {
  return lost_because_.empty() && completed_ == 0 && messages_.empty() &&
         (is_blocked_ || outgoing_.empty());
}

}  // namespace pippin::rdma::tcp
