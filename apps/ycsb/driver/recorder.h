#pragma once

#include <atomic>
#include <vector>

#include "apps/ycsb/driver/store_database.h"
#include "testing/history/history.h"

namespace pippin::ycsb {

/// The store as a `Database` that keeps a history of its calls.
///
/// YCSB's values repeat, but a linearizability check is fast only if each read identifies the write
/// that it saw. So a unique stamp is appended to every stored value, and the history records only
/// the stamp.
class Recorder {
 public:
  /// No two runs on one store may have the same `nonce`. Clients are numbered from `first_client`.
  Recorder(const StoreDatabase& database, std::uint64_t nonce, std::uint64_t first_client,
           std::vector<check::History>& of_core);

  bool read(std::string_view key, std::string& value);
  void insert(std::string_view key, std::string_view value);
  bool update(std::string_view key, std::string_view value);
  Outcome update_field(std::string_view key, const FieldUpdate& update);

  /// Each record visited is recorded as a read that lasts from the start of the scan to that visit.
  void scan(std::string_view from, std::size_t count,
            FunctionRef<void(std::string_view, std::string_view)> visit);

  static constexpr std::size_t kStampSize = 16;

 private:
  /// Runs `perform`, which fills in the call, and adds the call to the history unless it failed
  /// without effect.
  void record(check::Operation operation, std::string_view key,
              FunctionRef<void(check::Call&)> perform);
  check::Moment now();

  const StoreDatabase& database_;
  std::uint64_t nonce_;
  std::uint64_t first_client_;
  std::vector<check::History>& of_core_;
  std::atomic<std::uint64_t> calls_ = 0;
  check::Moment events_ = 0;
};

}  // namespace pippin::ycsb
