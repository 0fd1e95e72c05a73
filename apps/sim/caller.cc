#include "apps/sim/caller.h"

namespace pippin::sim {
namespace {

/// A value is a name, a colon, and padding that repeats the name's last letter.
std::string name_in(std::string_view value) {
  const std::size_t colon = value.find(':');
  if (colon == 0 || colon == std::string_view::npos ||
      value.find_first_not_of(value[colon - 1], colon + 1) != std::string_view::npos) {
    fail(Errc::kCorrupt, "the store gave back {}, which nobody wrote", quote(value));
  }
  return std::string{value.substr(0, colon)};
}

void perform(kv::Client& client, kv::Operation operation, std::size_t padding, check::Call& call) {
  std::string value = call.written + ':' + std::string(padding, call.written.back());
  if (operation == kv::Operation::kGet) {
    if (client.get(call.key, value)) call.seen = name_in(value);
  } else if (operation == kv::Operation::kModify) {
    client.modify(call.key, [&](std::optional<std::string_view> old, std::string& next) {
      call.seen = old ? check::Value{name_in(*old)} : std::nullopt;
      next = value;
      return true;
    });
  } else {
    call.result = client.write(operation, call.key, value);
  }
}

}  // namespace

Caller::Reply Caller::call(kv::Client& client, std::uint64_t number, kv::Operation operation,
                           const std::string& key, std::size_t padding) {
  static_assert(static_cast<int>(kv::Operation::kModify) ==
                static_cast<int>(check::Operation::kModify));
  check::Call call{.client = number,
                   .operation = static_cast<check::Operation>(operation),
                   .key = key,
                   .written = std::to_string(++writes_),
                   .began = ++events_};
  try {
    perform(client, operation, padding, call);
  } catch (const Error& error) {
    if (error.code() == Errc::kFull || error.code() == Errc::kTimedOut) return Reply::kRefused;
    if (error.code() == Errc::kConnectionLost) return Reply::kDisconnected;
    if (error.code() != Errc::kOutcomeUnknown) throw;
    history_.calls.push_back(std::move(call));
    return Reply::kDisconnected;
  }
  call.ended = ++events_;
  history_.calls.push_back(std::move(call));
  return Reply::kAnswered;
}

}  // namespace pippin::sim
