#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "apps/ycsb/workload/length_histogram.h"
#include "apps/ycsb/workload/properties.h"

namespace pippin::ycsb {

enum class Operation : std::uint8_t { kRead, kUpdate, kInsert, kReadModifyWrite, kScan };
inline constexpr std::size_t kOperationKinds = 5;

enum class Stage { kLoad, kRun };
constexpr std::string_view name_of(Stage stage) { return stage == Stage::kLoad ? "load" : "run"; }

/// Which stages a command performs.
enum class Stages { kLoadAndRun, kLoad, kRun };

/// Which records the operations go to.
struct Popularity {
  enum Kind { kUniform, kZipfian, kExactZipfian, kLatest, kHotspot, kSequential, kExponential };

  Kind kind = kUniform;
  double zipfian_constant = 0;
  double hot_records = 0;  ///< `hotspot`, `exponential`: this share of the records...
  double hot_draws = 0;    ///< ...gets this share of the operations.
};

/// What a record is made of.
struct Fields {
  enum Lengths { kConstant, kUniform, kZipfian, kHistogram };

  /// The length prefix stored before each field, unless field lengths are constant.
  using Prefix = std::uint32_t;

  std::uint64_t count = 0;
  Lengths lengths = kConstant;
  std::uint64_t shortest = 0;
  std::uint64_t longest = 0;
  std::vector<LengthBucket> histogram;
  std::string name_prefix;
  bool read_all = false;
  bool write_all = false;
  bool verify = false;

  std::uint64_t largest_record() const {
    return count * (longest + (lengths == kConstant ? 0 : sizeof(Prefix)));
  }
};

/// How many records a scan asks for.
struct ScanLengths {
  std::uint64_t shortest = 0;
  std::uint64_t longest = 0;
  bool is_zipfian = false;
};

/// The settings of a benchmark, checked against each other and against the limits.
struct Workload {
  Stages stages = Stages::kLoadAndRun;

  std::uint64_t record_count = 0;  ///< The inserts of the run are numbered from here.
  std::uint64_t insert_start = 0;  ///< The first record to load and to draw.
  std::uint64_t insert_count = 0;  ///< How many records to load and to draw from.
  bool hashed_keys = false;
  std::size_t zero_padding = 0;
  Fields fields;

  std::uint64_t operation_count = 0;          ///< With 0, only the time limit ends the run.
  std::array<double, kOperationKinds> mix{};  ///< The share of each `Operation`. They sum to 1.
  Popularity popularity;
  ScanLengths scan_lengths;
  bool needs_order = false;  ///< The workload scans, in this stage or the next.

  unsigned clients = 0;
  std::uint64_t target = 0;           ///< Operations a second. With 0, as many as possible.
  std::chrono::seconds time_limit{};  ///< With 0, none.
  std::chrono::seconds status_interval{};
  std::uint64_t seed = 0;  ///< With 0, a new one for each run.

  double share_of(Operation operation) const { return mix[static_cast<std::size_t>(operation)]; }
};

/// Gives the properties their meaning, with the defaults of YCSB's code. Throws
/// `Errc::kInvalidArgument`, naming file, line and key.
Workload read_workload(const Properties& properties, Stages stages);

/// What the processes of one benchmark must agree on, as a line for each setting.
std::string describe_shared_settings(const Workload& workload);

}  // namespace pippin::ycsb
