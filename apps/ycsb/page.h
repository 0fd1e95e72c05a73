#pragma once

#include <string>

#include "apps/ycsb/benchmark.h"
#include "base/files/output_file.h"

namespace pippin::ycsb {

inline constexpr apps::OutputFile::Kind kPageFile{"report", "pippin-ycsb-report"};

/// The report as one page of HTML, which has no script and needs no other file.
std::string format_page(const Measurement& measurement, const Workload& workload);

}  // namespace pippin::ycsb
