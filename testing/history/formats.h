#pragma once

#include <ostream>
#include <string>
#include <string_view>

#include "base/files/output_file.h"
#include "testing/history/history.h"

// Each reader throws `Errc::kInvalidArgument`, naming `file` and the line.
namespace pippin::check {

inline constexpr std::string_view kMagic = "pippin-history";
inline constexpr apps::OutputFile::Kind kHistoryFile{"history", kMagic};

/// Detects the format of `text`, and parses it.
History parse_history(std::string_view text, std::string_view file);

History parse_pippin_history(std::string_view text, std::string_view file);
History parse_jepsen_history(std::string_view text, std::string_view file);

/// In Pippin's format. Keys and values must be UTF-8, and no call may append.
void write_history(const History& history, std::ostream& out);

[[noreturn]] void reject_line(std::string_view file, std::size_t line, std::string_view why);

/// Adds a call. Throws if the history already has `History::kMaxCalls`.
void add_call(History& history, Call call, std::string_view file);

}  // namespace pippin::check
