#pragma once

#include <atomic>
#include <vector>

#include "apps/ycsb/driver/store_database.h"
#include "testing/history/history.h"

namespace pippin::ycsb {

/// The store as a `Database` that keeps a history of its calls.
///
/// YCSB's values repeat, and a check is quick only if each read names its write. So every value is
/// stored with a stamp of its own at its end, which is all that the history holds of it.
class Recorder {
 public:
  /// No two runs on one store may have the same `nonce`. Clients are numbered from `first_client`.
  Recorder(const StoreDatabase& database, std::uint64_t nonce, std::uint64_t first_client,
           std::vector<check::History>& of_core);

  bool read(std::string_view key, std::string& value);
  void insert(std::string_view key, std::string_view value);
  bool update(std::string_view key, std::string_view value);
  Outcome update_field(std::string_view key, const FieldUpdate& update);

  /// Each record that it shows counts as a read that lasted until then.
  void scan(std::string_view from, std::size_t count,
            FunctionRef<void(std::string_view, std::string_view)> visit);

  static constexpr std::size_t kStampSize = 16;

 private:
  /// Keeps what `perform` has made of the call, unless it fails without effect.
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
