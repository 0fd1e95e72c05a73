#include "rdma/tcp/session.h"

#include <fcntl.h>

#include "rdma/shm/execute.h"
#include "runtime/log.h"

namespace pippin::rdma::tcp {

namespace {

void check_bounds(std::uint64_t offset, std::uint32_t length, bool is_atomic,
                  std::uint64_t region_size) {
  const bool is_inside = offset <= region_size && length <= region_size - offset;
  if (is_inside && (!is_atomic || (length == 8 && offset % 8 == 0))) [[likely]]
    return;
  fail(Errc::kInvalidArgument,
       "a verb of {} bytes at offset {} is outside the region, or is no aligned atomic", length,
       offset);
}

Verb chain_of(Bytes swaps, std::byte* result, std::uint64_t region_size) {
  if (swaps.size() % sizeof(Swap) != 0)
    fail(Errc::kInvalidArgument, "a chain of swaps cannot have {} bytes", swaps.size());
  for (std::size_t at = 0; at < swaps.size(); at += sizeof(Swap))
    check_bounds(load<Swap>(&swaps[at]).word.offset, 8, /*is_atomic=*/true, region_size);
  Verb verb{};
  verb.opcode = Opcode::kSwapChain;
  verb.length = sizeof(std::uint64_t);
  verb.local = result;
  verb.set_chain(swaps);
  return verb;
}

}  // namespace

Verb verb_of(const Request& request, const std::byte* body, std::byte* result,
             std::uint64_t region_size) {
  if (request.kind >= kOpcodes)
    fail(Errc::kInvalidArgument, "there is no kind of request {}", request.kind);
  if (static_cast<Opcode>(request.kind) == Opcode::kSwapChain)
    return chain_of({body, request.length}, result, region_size);
  Verb verb{};
  verb.opcode = static_cast<Opcode>(request.kind);
  verb.length = request.length;
  verb.remote = {request.target};
  verb.local = verb.opcode == Opcode::kWrite ? const_cast<std::byte*>(body) : result;
  check_bounds(request.target, request.length, verb.is_atomic(), region_size);
  if (verb.is_atomic()) {
    std::array<std::uint64_t, 2> operands{};
    std::memcpy(operands.data(), body, request.body_size());
    std::tie(verb.operand, verb.compare) = std::tuple_cat(operands);
  }
  return verb;
}

Session::Session(net::Pipe& pipe, const shm::Memory& memory, const Membership& membership,
                 FabricServer::Answer answer)
    : pipe_{pipe},
      region_{memory.region.data()},
      region_size_{membership.region_size},
      answer_{answer},
      mailboxes_{memory.mailboxes.data(), membership} {}

void Session::run() {
  FiberGroup postman{OnFailure::kStopRuntime};
  postman.spawn({.name = "tcp postman"}, [this] {
    try {
      forward_mail();
    } catch (const Error& error) {
      // A lost connection ends the session too, so it needs no log line. Other errors are
      // survivable, because clients time out on a message that never arrives.
      if (error.code() == Errc::kConnectionLost) return;
      runtime::log("messages to a client are dropped from now on: {}", error.what());
    }
  });
  try {
    serve_requests();
  } catch (const Error& error) {
    if (error.code() == Errc::kInvalidArgument)
      send_frame(Frame::Kind::kRefusal, std::as_bytes(std::span{std::string_view{error.what()}}));
    throw;
  }
}

void Session::serve_requests() {
  for (;;) {
    incoming_.extend(pipe_.receive_some(incoming_.room(), sched::kNever));
    Bytes rest = incoming_.unread();
    while (rest.size() >= sizeof(Request)) {
      const auto request = load<Request>(rest.data());
      if (request.length > kLongestPiece)
        fail(Errc::kInvalidArgument, "a request of {} bytes is too long", request.length);
      if (rest.size() < sizeof request + request.body_size()) break;
      take_request(request, rest.data() + sizeof request);
      rest = rest.subspan(sizeof request + request.body_size());
    }
    execute_gathered();
    incoming_.drop(incoming_.unread().size() - rest.size());
  }
}

void Session::take_request(const Request& request, const std::byte* body) {
  constexpr std::size_t kMostVerbs = 4096;
  if (request.kind == Request::kMessage && request.length <= kMaxMessageSize) {
    post(std::bit_cast<ClientId>(static_cast<std::uint32_t>(request.target)),
         {body, request.length});
  } else if (request.kind == Request::kRequest && request.length == sizeof(NodeRequest)) {
    send_frame(Frame::Kind::kReply, bytes_of(answer_(load<NodeRequest>(body))));
  } else {
    if (gathered_.empty()) results_.extend(sizeof(Frame));
    gathered_.push_back(verb_of(request, body, results_.room().data(), region_size_));
    results_.extend(request.result_size());
    if (gathered_.size() == kMostVerbs || results_.unread().size() > kFullFrame) execute_gathered();
  }
}

// Retries for up to 100 ms while the mailbox is full, because the receiver's thread may be
// descheduled for a few time slices. A receiver that takes longer has stalled: messages to it are
// dropped without waiting, so that it delays this client's verbs only once.
void Session::post(ClientId to, Bytes message) {
  using namespace std::chrono_literals;
  const Time limit = Clock::now() + (stopped_.contains(to.index) ? 0ms : 100ms);
  while (!mailboxes_.send(to, message)) {
    if (Clock::now() >= limit) return void(stopped_.insert(to.index));
    sleep_for(100us);
  }
  stopped_.erase(to.index);
}

void Session::execute_gathered() {
  // Few enough verbs that their prefetched lines are still in the cache when they execute.
  constexpr std::size_t kAtOnce = 64;
  if (gathered_.empty()) return;
  for (std::size_t first = 0; first < gathered_.size(); first += kAtOnce)
    shm::execute(region_,
                 Doorbell{gathered_}.subspan(first, std::min(kAtOnce, gathered_.size() - first)));

  const Bytes whole = results_.unread();
  const Frame frame{Frame::Kind::kResults, static_cast<std::uint16_t>(gathered_.size()),
                    static_cast<std::uint32_t>(whole.size() - sizeof(Frame))};
  std::memcpy(const_cast<std::byte*>(whole.data()), &frame, sizeof frame);
  gathered_.clear();
  send(whole);
  results_.drop(whole.size());
}

void Session::send_frame(Frame::Kind kind, Bytes body) {
  const Frame frame{kind, 0, static_cast<std::uint32_t>(body.size())};
  std::string bytes{as_text(bytes_of(frame))};
  send(std::as_bytes(std::span{bytes.append(as_text(body))}));
}

// No deadline is needed: the kernel drops a client that accepts no data. See `ControlStream`.
void Session::send(Bytes bytes) {
  const std::scoped_lock turn{sending_};
  pipe_.send_all(bytes, sched::kNever);
}

void Session::forward_mail() {
  net::Socket bell{FileDescriptor{::fcntl(mailboxes_.bell(), F_DUPFD_CLOEXEC, 0)}};
  for (std::string frames;; frames.clear()) {
    mailboxes_.receive([&](Bytes message) {
      const Frame frame{Frame::Kind::kMessage, 0, static_cast<std::uint32_t>(message.size())};
      frames.append(as_text(bytes_of(frame))).append(as_text(message));
    });
    if (!frames.empty()) {
      send(std::as_bytes(std::span{frames}));
      yield();
    } else if (mailboxes_.prepare_to_sleep()) {
      bell.await_readable(sched::kNever);
      mailboxes_.silence_bell();
    }
  }
}

}  // namespace pippin::rdma::tcp
