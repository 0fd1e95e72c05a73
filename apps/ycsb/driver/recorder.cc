#include "apps/ycsb/driver/recorder.h"

#include <chrono>

#include <pippin/runtime/runtime.h>

#include "base/files/messages.h"

namespace pippin::ycsb {
namespace {

constexpr char kStampMark = '\x01';  // No workload writes this byte.

/// Removes the stamp from `value` and returns the stamp. A value written before the recording began
/// has no stamp, and is identified by its hash instead.
std::string take_stamp(std::string_view& value) {
  if (value.size() < Recorder::kStampSize ||
      value.end()[-std::ptrdiff_t{Recorder::kStampSize}] != kStampMark) {
    return fmt::format("old {:011x}", std::hash<std::string_view>{}(value) >> 20);
  }
  const std::string_view stamp = value.substr(value.size() - Recorder::kStampSize + 1);
  value.remove_suffix(Recorder::kStampSize);
  return escape(stamp);
}

std::string stamped(std::string_view value, const check::Call& call) {
  return fmt::format("{}{}{}", value, kStampMark, call.written);
}

}  // namespace

Recorder::Recorder(const StoreDatabase& database, std::uint64_t nonce, std::uint64_t first_client,
                   std::vector<check::History>& of_core)
    : database_{database}, nonce_{nonce}, first_client_{first_client}, of_core_{of_core} {
  of_core_.resize(core_count());
}

// In a simulation, count events: virtual time does not advance between one call and the next, so
// the two would look concurrent. Otherwise use the system's steady clock, because the runtime's own
// clock differs between processes.
check::Moment Recorder::now() {
  if (database_.store.description().simulated) return ++events_;
  return Duration{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

void Recorder::record(check::Operation operation, std::string_view key,
                      FunctionRef<void(check::Call&)> perform) {
  const std::uint64_t number = calls_++;
  if (number >= check::History::kMaxCalls) {
    refuse(
        "a history is limited to {} calls; lower recordcount, operationcount or maxexecutiontime",
        check::History::kMaxCalls);
  }
  check::Call call{.client = first_client_ + this_core(),
                   .operation = operation,
                   .key = std::string{key},
                   .written = fmt::format("{:015x}", (nonce_ >> 5) + number),
                   .began = now()};
  std::deque<check::Call>& calls = of_core_[this_core()].calls;
  try {
    perform(call);
  } catch (const Error& error) {
    if (error.code() == Errc::kOutcomeUnknown) calls.push_back(std::move(call));
    throw;
  }
  call.ended = now();
  calls.push_back(std::move(call));
}

bool Recorder::read(std::string_view key, std::string& value) {
  bool found = false;
  record(check::Operation::kGet, key, [&](check::Call& call) {
    found = database_.read(key, value);
    if (!found) return;
    std::string_view bare = value;
    call.seen = take_stamp(bare);
    value.resize(bare.size());
  });
  return found;
}

void Recorder::scan(std::string_view from, std::size_t count,
                    FunctionRef<void(std::string_view, std::string_view)> visit) {
  const check::Moment began = now();
  database_.scan(from, count, [&](std::string_view key, std::string_view value) {
    record(check::Operation::kGet, key, [&](check::Call& call) {
      call.began = began;
      call.seen = take_stamp(value);
    });
    visit(key, value);
  });
}

void Recorder::insert(std::string_view key, std::string_view value) {
  record(check::Operation::kPut, key,
         [&](check::Call& call) { database_.insert(key, stamped(value, call)); });
}

bool Recorder::update(std::string_view key, std::string_view value) {
  bool found = false;
  record(check::Operation::kUpdate, key, [&](check::Call& call) {
    found = call.result = database_.update(key, stamped(value, call));
  });
  return found;
}

Outcome Recorder::update_field(std::string_view key, const FieldUpdate& update) {
  Outcome outcome = Outcome::kMiss;
  record(check::Operation::kModify, key, [&](check::Call& call) {
    const auto edit = [&](std::optional<std::string_view> old, std::string& next) {
      call.seen = old ? check::Value{take_stamp(*old)} : std::nullopt;
      const bool changes = old && database_.records.apply(update, *old, next);
      outcome = changes ? Outcome::kOk : old ? Outcome::kWrongData : Outcome::kMiss;
      call.operation = changes ? check::Operation::kModify : check::Operation::kGet;
      next += stamped({}, call);
      return changes;
    };
    database_.store.modify(database_.stored(key), edit);
  });
  return outcome;
}

}  // namespace pippin::ycsb
