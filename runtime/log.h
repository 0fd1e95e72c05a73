#pragma once

#include "base/fail.h"

namespace pippin::runtime {

void write_log_line(fmt::string_view format, fmt::format_args args);

/// Writes one message to standard error, whole even when threads race. For rare events: it blocks.
template <class... Args>
void log(fmt::format_string<Args...> format, Args&&... args) {
  write_log_line(text_of_format(format), fmt::make_format_args(args...));
}

/// Such as `fiber 7 "parser"`.
std::string label_of(std::uint64_t number, std::string_view name);

}  // namespace pippin::runtime
