#include "server/memcached/request.h"

#include "base/text.h"

namespace pippin::serve::memcached {
namespace {

constexpr std::string_view kTooLarge = "SERVER_ERROR object too large for cache";

template <class Integer>
Integer number_in(std::string_view word, std::string_view otherwise) {
  const std::optional<Integer> number =
      parse_integer<Integer>(word.substr(word.starts_with('+') ? 1 : 0));
  if (!number) throw Complaint{otherwise};
  return *number;
}

}  // namespace

std::uint64_t Call::number(std::string_view word, std::string_view otherwise) {
  return number_in<std::uint64_t>(word, otherwise);
}

std::uint32_t Call::flags(std::string_view word) {
  return number_in<std::uint32_t>(word, kBadFormat);
}

Expiry Call::expiry(std::string_view word, std::string_view otherwise) const {
  constexpr std::int64_t kLongestRelative = std::int64_t{30} * 24 * 3600;
  constexpr std::int64_t kLatest = std::int64_t{1} << 40;
  const auto seconds = number_in<std::int64_t>(word, otherwise);
  if (seconds <= 0) return seconds == 0 ? 0 : 1;
  return (seconds <= kLongestRelative ? keys.now() : 0) +
         1000 * static_cast<Expiry>(std::min(seconds, kLatest));
}

void Call::revise(Keyspace::Revise fn) {
  keys.revise(request.stored, [fn](const Entry& old, std::string& next, Expiry& expiry) {
    if (old && !old.is_string()) throw Complaint{"CLIENT_ERROR the key holds a Redis hash"};
    return fn(old, next, expiry);
  });
}

std::uint64_t Call::version_of(std::string_view value) {
  std::uint64_t version = 0;
  read([&](const Entry& entry) { version = entry.value == value ? entry.version : 0; });
  return version;
}

Call::Stored Call::store(const Storing& how) {
  if (request.is_too_large) {
    // Erase the old value, as memcached does. A client that asked for no reply would otherwise go
    // on reading the old value.
    if (how.mode == Mode::kSet && !how.version) keys.erase(request.stored);
    throw Complaint{kTooLarge};
  }
  if (how.mode == Mode::kSet && !how.version) [[likely]] {
    keys.put(request.stored, {request.data, {.flags = how.flags}, how.expiry});
    if (how.copy != nullptr) *how.copy = request.data;
    return Stored::kYes;
  }

  const bool extends = how.mode == Mode::kAppend || how.mode == Mode::kPrepend;
  Stored result{};
  revise([&](const Entry& old, std::string& next, Expiry& expiry) {
    const bool compares = how.version && how.mode != Mode::kAdd;
    const bool is_other = compares && is_other_version(old, how.version);
    if (!old && how.mode != Mode::kAdd) {
      result = compares && !extends ? Stored::kNotFound : Stored::kNo;
    } else if (old && how.mode == Mode::kAdd) {
      result = Stored::kNo;
    } else {
      result = is_other && (extends || !how.invalidates) ? Stored::kExists : Stored::kYes;
    }
    if (result != Stored::kYes) return Revision::kKeep;

    if (extends && old.value.size() + request.data.size() > server.settings().max_value)
      throw Complaint{kTooLarge};
    next.append(how.mode == Mode::kAppend ? old.value : "").append(request.data);
    next.append(how.mode == Mode::kPrepend ? old.value : "");
    if (how.copy != nullptr) *how.copy = next;
    if (!extends && !is_other) expiry = how.expiry;
    const auto marks =
        static_cast<std::uint8_t>(is_other ? old.envelope.marks | Envelope::kStale : 0);
    wrap(next, {Kind::kString, marks, extends ? old.envelope.flags : how.flags});
    return Revision::kSet;
  });
  return result;
}

std::uint64_t Call::counted(const Entry& counter, bool adds, std::uint64_t amount) {
  const std::uint64_t before =
      number(trim(counter.value), "CLIENT_ERROR cannot increment or decrement non-numeric value");
  return adds ? before + amount : before - std::min(amount, before);
}

}  // namespace pippin::serve::memcached
