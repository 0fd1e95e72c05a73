#include "rpc/client_connection.h"

#include <pippin/rpc/method.h>

#include "base/scope_guard.h"
#include "base/text.h"

namespace pippin::rpc {
namespace {

std::uint32_t milliseconds_in(Duration duration) {
  const auto count = std::chrono::ceil<std::chrono::milliseconds>(duration).count();
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(count, 0, UINT32_MAX));
}

[[noreturn]] void report_lateness() {
  fail(Errc::kTimedOut, "no answer came in time; it may or may not have run");
}

void compare_types(std::string_view what, const std::string& ours, const std::string& theirs) {
  if (are_compatible(ours, theirs)) return;
  fail(Errc::kIncompatible,
       "its {} is {} here and {} at the server; add fields as rpc::Added, or give the method a new "
       "name",
       what, quote(ours), quote(theirs));
}

}  // namespace

ClientConnection::ClientConnection(CoreContext& context, std::unique_ptr<Link> link,
                                   std::size_t copy_below)
    : Connection{context, Side::kClient, std::move(link), copy_below},
      calls_{scheduler_},
      large_bytes_{scheduler_} {}

ClientConnection::~ClientConnection() {
  hang_up();
  calls_.close();
  large_bytes_.close();
  for (Slot& slot : slots_) {
    if (slot.answer == nullptr) continue;
    slot.answer->has_come = true;
    scheduler_.unpark(slot.answer->caller);
  }
  closer_ = &scheduler_.current();
  while (callers_ != 0) scheduler_.park();
}

void ClientConnection::open(Time deadline) {
  start();
  if (!await(deadline, [this] { return directory_.has_value(); })) {
    fail(Errc::kTimedOut, "it did not list its methods in time");
  }
  if (ending()) throw Error{*ending()};
}

void ClientConnection::await_last_call() {
  const auto is_awaited = [](const Slot& slot) { return slot.answer != nullptr; };
  await(sched::kNever, [&] { return dismissed_ && std::ranges::none_of(slots_, is_awaited); });
}

std::optional<MessageBuffer> ClientConnection::call(const PendingCall& pending) {
  const ScopeGuard count_down{[this] {
    if (--callers_ == 0 && closer_ != nullptr) scheduler_.unpark(*closer_);
  }};
  ++callers_;

  const wire::Extent extent = outbox_.measure(pending.request);
  Header header{.kind = Kind::kRequest,
                .size = static_cast<std::uint32_t>(extent.size),
                .method = place_of(pending.method)};
  if (!take_credits(header, pending.deadline)) return std::nullopt;

  header.timeout_ms = milliseconds_in(pending.deadline - scheduler_.now());
  Answer answer{scheduler_.current()};
  header.call = take_slot({.weight = header.weight(), .taken = true});
  const OutgoingMessage outgoing{outbox_, header, pending.request, extent};
  slots_[header.call].answer = &answer;
  pending.meter.request_bytes += header.size;

  static constexpr sched::WaitKind kAnswer{"the answer to an RPC", sched::Reach::kWorld};
  if (scheduler_.await({&kAnswer, pending.deadline}, answer.has_come)) [[likely]]
    return open_answer(answer, pending);
  slots_[header.call].answer = nullptr;
  outbox_.post({.kind = Kind::kCancel, .call = header.call});
  if (dismissed_) tell_news();
  scheduler_.check_may_park();
  report_lateness();
}

std::uint32_t ClientConnection::look_up(const Signature& method) {
  const std::vector<Directory::Entry>& offered = directory_->methods;
  const auto entry = std::ranges::find(offered, method.name, &Directory::Entry::name);
  if (entry == offered.end()) {
    constexpr std::size_t kMostShown = 10;
    std::string names;
    for (const auto& each : std::span{offered}.first(std::min(offered.size(), kMostShown))) {
      add_with_comma(names, quote(each.name));
    }
    fail(Errc::kNotFound, "the server has no such method; it offers {}{}",
         names.empty() ? "none" : names, offered.size() > kMostShown ? " and more" : "");
  }
  compare_types("request", method.request, entry->request);
  compare_types("response", method.response, entry->response);
  const auto place = static_cast<std::uint32_t>(entry - offered.begin());
  places_.resize(std::max(places_.size(), method.index + 1));
  places_[method.index] = place + 1;
  return place;
}

// A large request takes its byte credits before its call credit. Otherwise it would hold a slot
// while it waits, and keep small requests out.
bool ClientConnection::take_credits(const Header& request, Time deadline) {
  const std::size_t weight = request.weight();
  if (weight == 0 || large_bytes_.take(weight, deadline)) {
    std::size_t calls = 0;
    try {
      calls = calls_.take(1, deadline) ? 1 : 0;
      scheduler_.check_may_park();
    } catch (const Cancelled&) {
      calls_.give(calls);
      large_bytes_.give(weight);
      throw;
    }
    if (calls != 0 && takes_calls()) [[likely]]
      return true;
    large_bytes_.give(weight);
  }
  if (!takes_calls()) return false;
  fail(Errc::kTimedOut, "it was not sent, since too many calls were in flight until its deadline");
}

std::uint16_t ClientConnection::take_slot(const Slot& slot) {
  if (free_slots_.empty()) {
    slots_.push_back(slot);
    return static_cast<std::uint16_t>(slots_.size() - 1);
  }
  const std::uint16_t call = free_slots_.back();
  free_slots_.pop_back();
  slots_[call] = slot;
  return call;
}

MessageBuffer ClientConnection::open_answer(Answer& answer, const PendingCall& pending) {
  if (answer.kind == Kind::kResponse) [[likely]] {
    pending.meter.response_bytes += answer.message.bytes().size();
    return std::move(answer.message);
  }
  if (answer.kind != Kind::kFailure) {
    fail(Errc::kConnectionLost, "the connection was lost ({}); it may or may not have run",
         ending()->what());
  }
  const auto [code, message] = decode<Failure>(answer.message.bytes());
  if (static_cast<Errc>(code) == Failure::kOutOfTime) report_lateness();
  const bool is_known = code <= static_cast<std::uint16_t>(Errc::kFailed);
  throw RemoteError{is_known ? static_cast<Errc>(code) : Errc::kFailed, std::string{message}};
}

void ClientConnection::expect(const Header& header) {
  if (!directory_ && header.kind == Kind::kDirectory && header.call == 0) return;
  if (directory_ && header.kind == Kind::kGoodbye && header.size == 0) return;
  const bool is_answer = header.kind == Kind::kResponse || header.kind == Kind::kFailure;
  if (is_answer && header.call < slots_.size() && slots_[header.call].taken) return;
  report_breach("a frame that nothing asked for", header);
}

void ClientConnection::deliver(const Header& header, MessageBuffer message) {
  if (header.kind == Kind::kDirectory) [[unlikely]] {
    read_directory(message.bytes());
  } else if (header.kind == Kind::kGoodbye) [[unlikely]] {
    dismissed_ = true;
    calls_.close();
    large_bytes_.close();
  } else {
    const Slot slot = std::exchange(slots_[header.call], {});
    free_slots_.push_back(header.call);
    calls_.give(1);
    large_bytes_.give(slot.weight);
    if (slot.answer != nullptr) {
      slot.answer->has_come = true;
      slot.answer->kind = header.kind;
      slot.answer->message = std::move(message);
      scheduler_.unpark(slot.answer->caller);
    }
    if (!dismissed_) [[likely]]
      return;
  }
  tell_news();
}

void ClientConnection::read_directory(Bytes message) {
  auto directory = decode<Directory>(message);
  if (directory.max_calls == 0 || directory.max_calls > kMostCalls) {
    fail(Errc::kCorrupt, "it broke the protocol by allowing {} calls", directory.max_calls);
  }
  calls_.give(directory.max_calls);
  large_bytes_.give(kLargeWindow);
  directory_ = std::move(directory);
}

}  // namespace pippin::rpc
