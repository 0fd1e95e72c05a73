#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <pippin/sched/time.h>

#include "apps/ycsb/driver/request_source.h"
#include "apps/ycsb/driver/result.h"
#include "apps/ycsb/driver/schedule.h"
#include "apps/ycsb/workload/records.h"

namespace pippin::ycsb {

/// The database under test. Every core calls the same object. The calls may park, but `read` must
/// not park after it has written `value`, a buffer that the clients of a core share. `read` and
/// `update` return whether the key is present.
template <class D>
concept Database = requires(D& database, std::string_view key, std::string_view bytes,
                            std::string& value, FieldUpdate field, bool found, Outcome outcome) {
  found = database.read(key, value);
  database.insert(key, bytes);
  found = database.update(key, bytes);
  outcome = database.update_field(key, field);
};

/// A `Database` that keeps its keys sorted. `scan` calls `visit` for the records from a given key
/// on.
template <class D>
concept OrderedDatabase = requires(D& database, std::string_view key,
                                   void (&visit)(std::string_view key, std::string_view value)) {
  database.scan(key, std::size_t{1}, visit);
};

/// The state that the clients of one core share. Thousands of clients take turns on the core, so
/// data kept here stays in the CPU cache, where data on their stacks would not.
struct alignas(kApart) CoreState {
  const Schedule& schedule;
  const Records& records;
  bool verify;
  bool write_whole_records;
  std::uint64_t next_turn;  ///< With a target, the cores take the schedule's turns in rotation.
  unsigned cores;
  RequestSource source;
  std::string value{};
  Result result{};
};

/// One of YCSB's threads: it performs one request after another, and times each.
template <Database D>
class Client {
 public:
  Client(D& database, CoreState& core_state) : database_{database}, core_state_{core_state} {}

  void run() {
    // Each operation starts when the one before ends, so the clock is read once for each.
    for (Time start = Clock::now(); !core_state_.schedule.is_over(start);) {
      if (core_state_.source.empty()) [[unlikely]] {
        if (!core_state_.source.refill()) return;
        start = Clock::now();
      }
      const Request request = core_state_.source.take();
      if (core_state_.schedule.target() != 0 && !await_turn(start)) return;

      const Outcome outcome = perform(request);
      const Time end = Clock::now();
      const auto kind = static_cast<std::size_t>(request.action.operation());
      core_state_.result.by_operation[kind].record(outcome, end - std::exchange(start, end));
      core_state_.result.timeline.count(end - core_state_.schedule.origin());
    }
  }

 private:
  /// Parks until the next operation is due, and returns false if the stage ends first. Sets `start`
  /// to the due time, so that a stall counts in full (no coordinated omission).
  bool await_turn(Time& start) {
    const std::uint64_t turn =
        std::exchange(core_state_.next_turn, core_state_.next_turn + core_state_.cores);
    const std::optional<Time> due = core_state_.schedule.await(turn);
    start = due.value_or(start);
    return due.has_value();
  }

  Outcome perform(const Request& request) {
    const std::string_view key = core_state_.source.names().pad(request.key, spare_key_);
    const Action& action = request.action;
    if (action.operation() == Operation::kRead) return read(key, action.dice());
    if (action.operation() == Operation::kUpdate) return update(key, action.dice());
    if (action.operation() == Operation::kInsert) return insert(key, action);
    if (action.operation() == Operation::kScan) return scan(key, action.dice());

    const Outcome found = read(key, action.dice());
    const Outcome updated = update(key, action.dice());
    return found == Outcome::kOk ? updated : found;
  }

  Outcome read(std::string_view key, std::uint32_t dice) {
    if (!database_.read(key, core_state_.value)) return Outcome::kMiss;
    const bool sound = !core_state_.verify ||
                       core_state_.records.verify(key, core_state_.value, dice, spare_value_);
    return sound ? Outcome::kOk : Outcome::kWrongData;
  }

  [[gnu::noinline]] Outcome scan(std::string_view from, std::uint32_t dice) {
    Outcome outcome = Outcome::kMiss;
    if constexpr (OrderedDatabase<D>) {
      const auto visit = [&](std::string_view key, std::string_view value) {
        if (outcome == Outcome::kMiss) outcome = Outcome::kOk;
        core_state_.value.resize(value.size());  // Copy the value out, as a read does.
        value.copy(core_state_.value.data(), value.size());
        if (core_state_.verify && !core_state_.records.verify(key, value, dice, spare_value_))
          outcome = Outcome::kWrongData;
      };
      database_.scan(from, core_state_.source.draw_scan_length(), visit);
    }
    return outcome;
  }

  Outcome update(std::string_view key, std::uint32_t dice) {
    if (!core_state_.write_whole_records) {
      return database_.update_field(key, core_state_.records.make_field(key, dice, spare_value_));
    }
    const bool found = database_.update(key, core_state_.records.make(key, dice, spare_value_));
    return found ? Outcome::kOk : Outcome::kMiss;
  }

  Outcome insert(std::string_view key, const Action& action) {
    database_.insert(key, core_state_.records.make(key, action.dice(), spare_value_));
    core_state_.source.finish_insert(action);
    return Outcome::kOk;
  }

  D& database_;
  CoreState& core_state_;
  std::string spare_key_;
  std::string spare_value_;
};

}  // namespace pippin::ycsb
