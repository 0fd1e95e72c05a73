#pragma once

#include <string>

#include <pippin/kv/store.h>

#include "apps/ycsb/driver/result.h"
#include "apps/ycsb/workload/workload.h"

namespace pippin::ycsb {

/// The report in YCSB's own form: lines of `[SECTION], Measure, value`.
std::string format_text(const Result& result, const kv::Description& store);

/// The report as one JSON object, on one line.
std::string format_json(const Result& result, const kv::Description& store, Stage stage);

/// Prints the text report or the JSON report on standard output.
void print_report(const Result& result, const kv::Description& store, Stage stage, bool json);

/// Warns of misses, and throws `Errc::kCorrupt` if any operation met wrong data.
void judge(const Result& result);

}  // namespace pippin::ycsb
