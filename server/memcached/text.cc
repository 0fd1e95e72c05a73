#include "server/memcached/request.h"

namespace pippin::serve::memcached {
namespace {

constexpr std::string_view kBadExpiry = "CLIENT_ERROR invalid exptime argument";

[[gnu::always_inline]] inline void reply_with_value(Call& call, const Entry& entry,
                                                    bool with_version) {
  call.core_state.count_look_up(static_cast<bool>(entry));
  if (entry) {
    call.out.append("VALUE ", call.request.key, ' ', entry.envelope.flags, ' ', entry.value.size());
    if (with_version) call.out.append(' ', entry.version);
    call.out.append(kEnd, entry.value, kEnd);
  }
  if (call.request.is_last_key) call.out.append("END\r\n");
}

template <bool kWithVersion>
void retrieve(Call& call) {
  call.read([&](const Entry& entry) { reply_with_value(call, entry, kWithVersion); });
}

template <bool kWithVersion>
void touch_and_retrieve(Call& call) {
  const Expiry wanted = call.expiry(call.words[1], kBadExpiry);
  Entry found;
  std::string value;
  call.keys.revise(call.request.stored, [&](const Entry& old, std::string&, Expiry& expiry) {
    found = old.is_string() ? old : Entry{};
    found.value = value = found.value;
    expiry = wanted;
    return found && old.expiry != wanted ? Revision::kRetime : Revision::kKeep;
  });
  if (found && kWithVersion) found.version = call.version_of(value);
  reply_with_value(call, found, kWithVersion);
}

template <Call::Mode kMode, bool kCompares = false>
void store(Call& call) {
  constexpr std::array<std::string_view, 4> kReplies{"STORED", "NOT_STORED", "EXISTS", "NOT_FOUND"};
  Call::Storing how{kMode, Call::flags(call.words[2]), call.expiry(call.words[3])};
  if (kCompares) how.version = Call::number(call.words[5]);
  call.reply(kReplies.at(static_cast<std::size_t>(call.store(how))));
}

std::optional<Put> put_of_set(Call& call) {
  return Put{call.request.data, {.flags = Call::flags(call.words[2])}, call.expiry(call.words[3])};
}

void erase(Call& call) {
  // Old clients send a time to hold the key for, which may only be 0.
  const std::size_t others = call.words.size() - (call.request.is_silent ? 3 : 2);
  if (call.words.size() > 2 && others != 0 && (others > 1 || call.words[2] != "0"))
    throw Complaint{"CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]"};
  call.reply(call.keys.erase(call.request.stored) ? "DELETED" : "NOT_FOUND");
}

template <bool kAdds>
void count(Call& call) {
  const std::uint64_t amount =
      Call::number(call.words[2], "CLIENT_ERROR invalid numeric delta argument");
  std::string line;
  call.revise([&](const Entry& old, std::string& next, Expiry&) {
    line = old ? std::to_string(Call::counted(old, kAdds, amount)) : "NOT_FOUND";
    wrap(next = line, {.flags = old.envelope.flags});
    return old ? Revision::kSet : Revision::kKeep;
  });
  call.reply(line);
}

void touch(Call& call) {
  const Expiry wanted = call.expiry(call.words[2], kBadExpiry);
  bool is_present = false;
  call.revise([&](const Entry& old, std::string&, Expiry& expiry) {
    is_present = static_cast<bool>(old);
    return std::exchange(expiry, wanted) != wanted ? Revision::kRetime : Revision::kKeep;
  });
  call.reply(is_present ? "TOUCHED" : "NOT_FOUND");
}

void flush_all(Call& call) {
  const bool has_time = call.words.size() > (call.request.is_silent ? 2 : 1);
  const Expiry when = has_time ? call.expiry(call.words[1], kBadExpiry) : 0;
  const Expiry now = call.keys.now();
  const auto delay = std::chrono::milliseconds{when - std::min(now, when)};
  constexpr std::chrono::milliseconds kLongest = std::chrono::years{100};
  call.server.flush_at(when > now ? Clock::now() + std::min(delay, kLongest) : sched::kNever);
  if (when <= now) call.keys.flush(0);
  call.reply("OK");
}

}  // namespace

std::vector<Command> text_commands() {
  using enum Command::Shape;
  using Mode = Call::Mode;
  using Use = kv::StoreSession::Use;
  return {
      {"get", retrieve<false>, kRetrieval, 2, SIZE_MAX, Use::kGet},
      {"set", store<Mode::kSet>, kStorage, 5, 6, Use::kPut, put_of_set},
      {"gets", retrieve<true>, kRetrieval, 2, SIZE_MAX, Use::kGet},
      {"gat", touch_and_retrieve<false>, kRetrieval, 3},
      {"gats", touch_and_retrieve<true>, kRetrieval, 3},
      {"add", store<Mode::kAdd>, kStorage, 5, 6},
      {"replace", store<Mode::kReplace>, kStorage, 5, 6},
      {"append", store<Mode::kAppend>, kStorage, 5, 6},
      {"prepend", store<Mode::kPrepend>, kStorage, 5, 6},
      {"cas", store<Mode::kSet, true>, kStorage, 6, 7},
      {"delete", erase, kKeyed, 2, 4},
      {"incr", count<true>, kKeyed, 3, 4},
      {"decr", count<false>, kKeyed, 3, 4},
      {"touch", touch, kKeyed, 3, 4},
      {"flush_all", flush_all, kPlain, 1, 3},
  };
}

}  // namespace pippin::serve::memcached
