#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include <pippin/error.h>
#include <pippin/function_ref.h>

#include "apps/ycsb/workload/workload.h"

namespace pippin::ycsb {

/// A workload of 1,000 records and operations and a fixed seed, changed by `key=value` assignments.
inline Workload workload_with(std::initializer_list<std::string_view> assignments) {
  Properties properties;
  properties.parse("recordcount=1000\noperationcount=1000\nseed=1", "base");
  for (const std::string_view assignment : assignments) properties.assign(assignment);
  return read_workload(properties, Stages::kLoadAndRun);
}

/// The message with which `action` refuses its input.
inline std::string refusal_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == Errc::kInvalidArgument) return error.what();
    throw;
  }
  return "nothing was refused";
}

}  // namespace pippin::ycsb
